"""PettingZoo's parallel interface: all agents act at once."""

from collections.abc import Mapping
from typing import Any

from mlagents_envs.envs._pettingzoo import ParallelEnv
from mlagents_envs.envs.unity_pettingzoo_base_env import Record, UnityPettingzooBaseEnv


class UnityParallelEnv(UnityPettingzooBaseEnv, ParallelEnv):  # type: ignore[misc]
    """A game in which each step takes the actions of all agents.

    In the old style, an agent that ends an episode and begins the next in one step is done, but
    stays in `agents`. Its reward is the last of the old episode, and its observation the first of
    the new one. The last observation is in its info, as `final_observation`.
    """

    def reset(self, *arguments: Any, **keywords: Any) -> Any:
        super().reset(*arguments, **keywords)
        return (self._observations, self.infos) if self._todays_style else self._observations

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        """Return the observations, rewards, ends of episodes and infos, each by agent."""
        for agent, action in actions.items():
            if agent in self._deciding or not (self._todays_style or self.dones[agent]):
                self._act(agent, action)
        self._advance()
        if self._todays_style:
            self._live = [agent for agent in self._live if not self.dones[agent]]
            return self._observations, self.rewards, self.terminations, self.truncations, self.infos
        self._live = [agent for agent in self._live if agent in self._deciding]
        return self._observations, self.rewards, self.dones, self.infos

    def _clear_agents(self) -> None:
        super()._clear_agents()
        self._first_rewards: dict[str, float] = {}  # which come with the agent's next record

    def _set_records(self, records: list[Record]) -> None:
        super()._set_records(records)
        for agent in self.rewards.keys() & self._first_rewards.keys():
            self.rewards[agent] += self._first_rewards.pop(agent)
        self._deciding = {record.agent: record for record in records if not record.done}
        for agent, record in self._deciding.items():
            if self.dones[agent]:
                self.infos[agent]["final_observation"] = self._observations[agent]
                self._observations[agent] = record.observation
                self._first_rewards[agent] = record.reward
