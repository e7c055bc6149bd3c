"""PettingZoo's AEC interface: the agents take turns, and the game steps after the last one."""

from collections.abc import Iterator
from typing import Any

from mlagents_envs.envs._pettingzoo import AECEnv
from mlagents_envs.envs.unity_pettingzoo_base_env import Record, UnityPettingzooBaseEnv


class UnityAECEnv(UnityPettingzooBaseEnv, AECEnv):  # type: ignore[misc]
    """A game in turns.

    In the old style, an agent that ends an episode and begins the next in one step has two.
    """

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
        if self._todays_style:  # there `rewards` has only those of the latest turn
            self.rewards = dict.fromkeys(self._live, 0.0)
            self._cumulative_rewards = self.rewards | {r.agent: r.reward for r in self._waiting}
        if not self._waiting and (self._live or not self._todays_style):
            self._advance()

    def observe(self, agent: str) -> Any:
        """In the old style: the observation, the reward, whether it is done, and the info."""
        if self._todays_style:
            return self._observations[agent]
        return self._observations[agent], self.rewards[agent], self.dones[agent], self.infos[agent]

    def last(self, observe: bool = True) -> tuple[Any, ...]:
        """The observation, the reward, the end of the episode and the info of this turn."""
        turn = self._waiting[0]
        agent = turn.agent
        ends = [self.terminations[agent], self.truncations[agent]]
        obs = turn.observation if observe else None
        return obs, turn.reward, *(ends if self._todays_style else [turn.done]), turn.info

    def _set_records(self, records: list[Record]) -> None:
        super()._set_records(records)
        self._waiting = list(records)
        if self._todays_style:  # PettingZoo steps the agents that are done first
            self._waiting.sort(key=lambda record: not record.done)
        self._cumulative_rewards = dict(self.rewards)

    def _set_next_turn(self, agent: str) -> None:
        turn = next((record for record in self._waiting if record.agent == agent), None)
        if turn is None:
            self._live.remove(agent)
            if self._todays_style:
                del self.dones[agent], self.infos[agent]
            return
        self._observations[agent] = turn.observation
        self.rewards[agent] = turn.reward
        self.dones[agent] = turn.done
        self.infos[agent] = turn.info
