"""The agents one after another. The game steps when the last has acted."""

from collections.abc import Iterator
from typing import Any

from mlagents_envs.envs.unity_pettingzoo_base_env import Record, UnityPettingzooBaseEnv


class UnityAECEnv(UnityPettingzooBaseEnv):
    """An agent that ends and begins again in one step has two turns, and is done in the first."""

    @property
    def agent_selection(self) -> str | None:
        return self._waiting[0].agent if self._waiting else None

    def agent_iter(self, max_iter: int = 2**63) -> Iterator[str]:
        for _ in range(max_iter):
            if not self._waiting:
                return
            yield self._waiting[0].agent

    def step(self, action: Any) -> None:
        """None for an agent that is done."""
        turn = self._waiting[0]
        if not turn.done:
            self._act(turn.agent, action)
        del self._waiting[0]
        if turn.done:
            self._show_next_turn(turn.agent)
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
        obs, reward, done, info = self.observe(self._waiting[0].agent)
        return obs if observe else None, reward, done, info

    def _show(self, records: list[Record]) -> None:
        super()._show(records)
        self._waiting = list(records)

    def _show_next_turn(self, agent: str) -> None:
        turn = next((record for record in self._waiting if record.agent == agent), None)
        if turn is None:
            self._live.remove(agent)
            return
        self._observations[agent], self.rewards[agent] = turn.observation, turn.reward
        self.dones[agent], self.infos[agent] = turn.done, turn.info
