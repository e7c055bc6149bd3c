"""PettingZoo's AEC interface: the agents take turns, and the game steps after the last one."""

from collections.abc import Iterator
from typing import Any

from mlagents_envs.envs.unity_pettingzoo_base_env import Record, UnityPettingzooBaseEnv


class UnityAECEnv(UnityPettingzooBaseEnv):
    """A game in turns. An agent that ends an episode and begins the next in one step has two."""

    @property
    def agent_selection(self) -> str | None:
        return self._waiting[0].agent if self._waiting else None

    def agent_iter(self, max_iter: int = 2**63) -> Iterator[str]:
        for _ in range(max_iter):
            if not self._waiting:
                return
            yield self._waiting[0].agent

    def step(self, action: Any) -> None:
        """Act for the agent whose turn it is. The action is None if that agent is done."""
        turn = self._waiting[0]
        if not turn.done:
            self._act(turn.agent, action)
        del self._waiting[0]
        if turn.done:
            self._set_next_turn(turn.agent)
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

    def _set_records(self, records: list[Record]) -> None:
        super()._set_records(records)
        self._waiting = list(records)

    def _set_next_turn(self, agent: str) -> None:
        turn = next((record for record in self._waiting if record.agent == agent), None)
        if turn is None:
            self._live.remove(agent)
            return
        self._observations[agent] = turn.observation
        self.rewards[agent] = turn.reward
        self.dones[agent] = turn.done
        self.infos[agent] = turn.info
