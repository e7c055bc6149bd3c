"""Copies of a Gymnasium environment as one game, with an agent for each copy."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium

from tiltyard.core.errors import GameError
from tiltyard.core.steps import Actions, Report
from tiltyard.envs.foreign import ForeignGame
from tiltyard.envs.spaces import Row, SpaceAdapter


class GymGame(ForeignGame):
    """A `LocalGame` with one behavior. An agent's id is the number of its copy."""

    def __init__(self, env_id: str, copies: int, seed: int, render: bool = False) -> None:
        keywords: dict[str, Any] = {"render_mode": "rgb_array"} if render else {}
        try:
            self.envs = [gymnasium.make(env_id, **keywords) for _ in range(copies)]
        except (gymnasium.error.Error, ImportError) as error:
            raise GameError(f"Gymnasium cannot make '{env_id}': {error}") from error
        self._key = env_id.rpartition(":")[2].rpartition("/")[2]
        self._first_seeds = {agent: seed + agent for agent in range(copies)}
        self._adapter = SpaceAdapter(self.envs[0].observation_space, self.envs[0].action_space)

    def reset(self) -> Report:
        rows = [self._begin_episode(agent) for agent in range(len(self.envs))]
        return self._report(rows, [])

    def step(self, actions: Mapping[str, Actions]) -> Report:
        deciding, ended = [], []
        for agent, action in enumerate(self._adapter.actions(*actions[self._key])):
            obs, reward, terminated, truncated, info = self.envs[agent].step(action)
            if terminated or truncated:
                ended.append(self._adapter.record(agent, obs, reward, info, not terminated))
                deciding.append(self._begin_episode(agent))
            else:
                deciding.append(self._adapter.record(agent, obs, reward, info))
        return self._report(deciding, ended)

    def _begin_episode(self, agent: int) -> Row:
        obs, info = self.envs[agent].reset(seed=self._first_seeds.pop(agent, None))
        return self._adapter.record(agent, obs, 0.0, info)

    def _report(self, deciding: Sequence[Row], ended: Sequence[Row]) -> Report:
        terminals = {self._key: self._adapter.steps(ended)} if ended else {}
        decisions = {self._key: self._adapter.steps(deciding)}
        return Report({self._key: self._adapter.spec}, decisions, terminals)
