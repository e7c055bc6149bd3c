"""The agents one after another. The game steps when the last has acted."""

from collections.abc import Iterator
from typing import Any

from mlagents_envs.envs.unity_pettingzoo_base_env import UnityPettingzooBaseEnv


class UnityAECEnv(UnityPettingzooBaseEnv):
    @property
    def agent_selection(self) -> str | None:
        return self._waiting[0] if self._waiting else None

    def agent_iter(self, max_iter: int = 2**63) -> Iterator[str]:
        for _ in range(max_iter):
            if not self._waiting:
                return
            yield self._waiting[0]

    def step(self, action: Any) -> None:
        """None for an agent that is done."""
        self._act(self._waiting[0], action)
        del self._waiting[0]
        if not self._waiting:
            self._advance()

    def observe(self, agent_id: str) -> tuple[Any, float, bool, dict[str, Any]]:
        return (
            self._observations[agent_id],
            self.rewards[agent_id],
            self.dones[agent_id],
            self.infos[agent_id],
        )

    def last(self, observe: bool = True) -> tuple[Any, float, bool, dict[str, Any]]:
        obs, reward, done, info = self.observe(self._waiting[0])
        return obs if observe else None, reward, done, info

    def _read(self) -> None:
        super()._read()
        self._waiting: list[str] = list(self._live)
