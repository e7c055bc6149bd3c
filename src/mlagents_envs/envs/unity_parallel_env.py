"""All agents at once."""

from collections.abc import Mapping
from typing import Any

from mlagents_envs.envs.unity_pettingzoo_base_env import UnityPettingzooBaseEnv


class UnityParallelEnv(UnityPettingzooBaseEnv):
    def reset(self) -> dict[str, Any]:
        super().reset()
        return self._observations

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        """Observations, rewards, dones and infos, by agent."""
        for agent, action in actions.items():
            self._act(agent, action)
        self._advance()
        self._live = [agent for agent in self._live if not self.dones[agent]]
        return self._observations, self.rewards, self.dones, self.infos
