"""All agents at once."""

from collections.abc import Mapping
from typing import Any

from mlagents_envs.envs.unity_pettingzoo_base_env import Record, UnityPettingzooBaseEnv


class UnityParallelEnv(UnityPettingzooBaseEnv):
    """An agent that ends and begins again in one step is done, and yet stays in `agents`.

    Its reward is the last of the old episode, and its observation the first of the new one. The
    last observation is in its info, as `final_observation`.
    """

    def reset(self) -> dict[str, Any]:
        super().reset()
        return self._observations

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        """Observations, rewards, dones and infos, by agent."""
        for agent, action in actions.items():
            if agent in self._deciding or not self.dones[agent]:
                self._act(agent, action)
        self._advance()
        self._live = [agent for agent in self._live if agent in self._deciding]
        return self._observations, self.rewards, self.dones, self.infos

    def _forget(self) -> None:
        super()._forget()
        self._first_rewards: dict[str, float] = {}  # which come with the agent's next record

    def _show(self, records: list[Record]) -> None:
        super()._show(records)
        for agent in self.rewards.keys() & self._first_rewards.keys():
            self.rewards[agent] += self._first_rewards.pop(agent)
        self._deciding = {record.agent: record for record in records if not record.done}
        for agent, record in self._deciding.items():
            if self.dones[agent]:
                self.infos[agent]["final_observation"] = self._observations[agent]
                self._observations[agent] = record.observation
                self._first_rewards[agent] = record.reward
