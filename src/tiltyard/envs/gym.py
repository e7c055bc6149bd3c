"""Copies of a Gymnasium environment as one game, with an agent for each copy."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium

from tiltyard.core.errors import GameError
from tiltyard.core.steps import Actions, Report
from tiltyard.envs.foreign import ForeignGame
from tiltyard.envs.spaces import Row, Translation


class GymGame(ForeignGame):
    def __init__(self, env_id: str, copies: int, seed: int, **keywords: Any) -> None:
        try:
            self._envs = [gymnasium.make(env_id, **keywords) for _ in range(copies)]
        except (gymnasium.error.Error, ImportError) as error:
            raise GameError(f"Gymnasium cannot make '{env_id}': {error}") from error
        self._key = env_id.rpartition(":")[2].rpartition("/")[2]
        self._seed: int | None = seed
        self._as = Translation(self._envs[0].observation_space, self._envs[0].action_space)

    def reset(self) -> Report:
        seed, self._seed = self._seed, None  # later resets go on with the same generators
        seeds = [None if seed is None else seed + agent for agent in range(len(self._envs))]
        return self._report([self._begin(*each) for each in enumerate(seeds)], [])

    def step(self, actions: Mapping[str, Actions]) -> Report:
        deciding, ended = [], []
        for agent, action in enumerate(self._as.actions(*actions[self._key])):
            obs, reward, terminated, truncated, info = self._envs[agent].step(action)
            if terminated or truncated:
                ended.append(self._as.record(agent, obs, reward, info, not terminated))
                deciding.append(self._begin(agent, None))
            else:
                deciding.append(self._as.record(agent, obs, reward, info))
        return self._report(deciding, ended)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _begin(self, agent: int, seed: int | None) -> Row:
        obs, info = self._envs[agent].reset(seed=seed)
        return self._as.record(agent, obs, 0.0, info)

    def _report(self, deciding: Sequence[Any], ended: Sequence[Any]) -> Report:
        terminals = {self._key: self._as.steps(ended)} if ended else {}
        return Report({self._key: self._as.spec}, {self._key: self._as.steps(deciding)}, terminals)
