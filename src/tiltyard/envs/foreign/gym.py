"""Copies of a Gymnasium environment as one game, with an agent for each copy."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import gymnasium

from tiltyard.core.errors import GameError
from tiltyard.core.steps import Actions, Report
from tiltyard.core.user_code import blaming, import_module
from tiltyard.envs.foreign.base import ForeignGame
from tiltyard.envs.foreign.spaces import Row, SpaceAdapter

_RESULTS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


class GymGame(ForeignGame):
    """A `LocalGame` with one behavior. An agent's id is the number of its copy."""

    def __init__(self, envs: list[Any], seed: int, name: str | None = None) -> None:
        self.envs, first = envs, envs[0]
        name = name or (first.spec.id if first.spec else type(first.unwrapped).__name__)
        self._key = name.rpartition("/")[2]
        self._first_seeds = {agent: seed + agent for agent in range(len(envs))}
        with blaming():
            self._adapter = SpaceAdapter(first.observation_space, first.action_space)

    @classmethod
    def registered(cls, name: str, copies: int, seed: int, render: bool = False) -> Self:
        """`name` is `ID`, or `MODULE:ID` if importing the module registers it."""
        module, _, env_id = name.rpartition(":")
        keywords: dict[str, Any] = {"render_mode": "rgb_array"} if render else {}
        with blaming():
            if module:
                import_module(module)
            try:
                envs = [gymnasium.make(env_id, **keywords) for _ in range(copies)]
            except (gymnasium.error.Error, ImportError) as error:
                raise GameError(f"Gymnasium cannot make '{name}': {error}") from error
        return cls(envs, seed, env_id)

    def reset(self) -> Report:
        with blaming():
            rows = [self._begin_episode(agent) for agent in range(len(self.envs))]
        return self._report(rows, [])

    def step(self, actions: Mapping[str, Actions]) -> Report:
        deciding, ended = [], []
        with blaming():
            for agent, action in enumerate(self._adapter.actions(*actions[self._key])):
                result = _checked("step", self.envs[agent].step(action))
                obs, reward, terminated, truncated, info = result
                if terminated or truncated:
                    ended.append(self._adapter.record(agent, obs, reward, info, not terminated))
                    deciding.append(self._begin_episode(agent))
                else:
                    deciding.append(self._adapter.record(agent, obs, reward, info))
        return self._report(deciding, ended)

    def _begin_episode(self, agent: int) -> Row:
        seed = self._first_seeds.pop(agent, None)
        obs, info = _checked("reset", self.envs[agent].reset(seed=seed))
        return self._adapter.record(agent, obs, 0.0, info)

    def _report(self, deciding: Sequence[Row], ended: Sequence[Row]) -> Report:
        terminals = {self._key: self._adapter.steps(ended)} if ended else {}
        decisions = {self._key: self._adapter.steps(deciding)}
        return Report({self._key: self._adapter.spec}, decisions, terminals)


def _checked(method: str, result: Any) -> Any:
    if not isinstance(result, tuple | list) or len(result) != len(_RESULTS[method]):
        raise GameError(
            f"The environment's `{method}` must return ({', '.join(_RESULTS[method])}), as "
            f"Gymnasium asks. It returned {result!r:.80}."
        )
    return result
