"""Copies of a Gymnasium environment as one game, with an agent for each copy."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tiltyard.core.errors import GameError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Report, Steps

log = logging.getLogger(__name__)

Convert = Callable[[Actions], NDArray[Any]]


class GymGame:
    def __init__(self, env_id: str, copies: int, seed: int) -> None:
        try:
            self._envs = [gymnasium.make(env_id) for _ in range(copies)]
        except (gymnasium.error.Error, ImportError) as error:
            raise GameError(f"Gymnasium cannot make '{env_id}': {error}") from error
        self._key = env_id.rpartition(":")[2].rpartition("/")[2]
        self._warned = False
        self._seed: int | None = seed
        self._space = self._envs[0].observation_space
        actions, self._convert = _actions(self._envs[0].action_space)
        self._spec = BehaviorSpec((_observation(self._space),), actions)

    def deliver(self, messages: bytes) -> None:
        if not self._warned:
            self._warned = True
            log.warning("Gymnasium environments take no environment_parameters or side channels.")

    def reset(self) -> Report:
        seed, self._seed = self._seed, None  # later resets go on with the same generators
        rows = [
            (agent, env.reset(seed=None if seed is None else seed + agent)[0], 0.0, False)
            for agent, env in enumerate(self._envs)
        ]
        return self._report([(a, self._flat(obs), r, cut) for a, obs, r, cut in rows], [])

    def step(self, actions: Mapping[str, Actions]) -> Report:
        deciding, ended = [], []
        converted = self._convert(actions[self._key])
        for agent, (env, action) in enumerate(zip(self._envs, converted, strict=True)):
            obs, reward, terminated, truncated, _ = env.step(
                action.item() if action.ndim == 0 else action
            )
            if terminated or truncated:
                ended.append((agent, self._flat(obs), reward, not terminated))
                obs, reward = env.reset()[0], 0.0
            deciding.append((agent, self._flat(obs), reward, False))
        return self._report(deciding, ended)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _flat(self, obs: Any) -> Any:
        """A copy, because an environment may reuse its array. Discrete becomes one-hot."""
        return spaces.flatten(self._space, obs)

    def _report(self, deciding: Sequence[Any], ended: Sequence[Any]) -> Report:
        terminals = {self._key: self._steps(ended)} if ended else {}
        return Report({self._key: self._spec}, {self._key: self._steps(deciding)}, terminals)

    def _steps(self, rows: Sequence[Any]) -> Steps:
        agent, obs, reward, interrupted = zip(*rows, strict=True)
        return Steps.plain(
            self._spec,
            np.array(agent, np.int32),
            (np.array(obs, np.float32),),
            np.array(reward, np.float32).reshape(len(rows)),
            np.array(interrupted, bool),
        )


def _observation(space: spaces.Space[Any]) -> ObservationSpec:
    if isinstance(space, spaces.Discrete) or (
        isinstance(space, spaces.Box) and len(space.shape) < 3
    ):
        return ObservationSpec((spaces.flatdim(space),), "obs_0")
    raise GameError(
        f"Cannot train on the observation space {space}. Tiltyard takes Discrete, and Box other "
        "than images. Register the environment with the FlattenObservation wrapper."
    )


def _actions(space: spaces.Space[Any]) -> tuple[ActionSpec, Convert]:
    """The actions as a model has them, and how they become the environment's, a row each."""
    if isinstance(space, spaces.Discrete):
        first = int(space.start)
        return ActionSpec(branches=(int(space.n),)), lambda actions: actions.discrete[:, 0] + first
    if isinstance(space, spaces.MultiDiscrete):
        shape, start = space.shape, space.start
        branches = tuple(space.nvec.ravel().tolist())
        return ActionSpec(branches=branches), lambda a: a.discrete.reshape(-1, *shape) + start
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        box = space
        bounded = box.bounded_below & box.bounded_above  # elsewhere there is nothing to scale to
        low, high = np.where(bounded, box.low, -1.0), np.where(bounded, box.high, 1.0)
        middle, half = high / 2 + low / 2, high / 2 - low / 2

        def scale(actions: Actions) -> NDArray[Any]:
            scaled = middle + half * actions.continuous.reshape(-1, *box.shape)
            result: NDArray[Any] = scaled.astype(box.dtype).clip(box.low, box.high)
            return result

        return ActionSpec(continuous=box.low.size), scale
    raise GameError(
        f"Cannot train on the action space {space}. Tiltyard takes Box of floats, Discrete and "
        "MultiDiscrete."
    )
