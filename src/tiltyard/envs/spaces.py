"""Gymnasium's spaces as sensors and actions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tiltyard.core.errors import GameError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Bools, Steps

Space = spaces.Space[Any]
Path = tuple[Any, ...]  # through dicts and tuples
_SMALLEST_IMAGE = 20  # that the default encoder takes; a smaller board is a vector
_MASK = "action_mask"


class Translation:
    """Between one agent's spaces and a behavior."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self._leaves = [(p, s) for p, s in _leaves(observation_space) if p[:1] != (_MASK,)]
        self._action_space = action_space
        parts = [_action_part(space) for _, space in _leaves(action_space)]
        actions = ActionSpec(sum(p.continuous for p in parts), sum((p.branches for p in parts), ()))
        self.spec = BehaviorSpec(tuple(_sensor(*leaf) for leaf in self._leaves), actions)
        self._convert = _converter(action_space, [0, 0])

    def action(self, continuous: NDArray[Any], discrete: NDArray[Any]) -> Any:
        return self._convert(continuous, discrete)

    def record(
        self, agent: int, obs: Any, reward: Any, info: Any, interrupted: bool = False
    ) -> tuple[Any, ...]:
        """A row for `steps`. It holds copies, because an environment may reuse its arrays."""
        columns: list[NDArray[Any]] = []
        for (path, space), sensor in zip(self._leaves, self.spec.observations, strict=True):
            value = obs
            for key in path:
                value = value[key]
            if len(sensor.shape) == 1:
                columns.append(np.array(spaces.flatten(space, value), np.float32))
            else:
                image = np.array(value, sensor.dtype)
                columns.append(image.transpose(2, 0, 1) if _channels_last(image.shape) else image)
        return agent, columns, np.asarray(reward).item(), interrupted, self._allowed(obs, info)

    def steps(self, records: Sequence[tuple[Any, ...]]) -> Steps:
        agent, obs, reward, interrupted, allowed = zip(*records, strict=True)
        columns = tuple(map(np.array, zip(*obs, strict=True)))
        steps = Steps.plain(
            self.spec,
            np.array(agent, np.int32),
            columns,
            np.array(reward, np.float32),
            np.array(interrupted, bool),
        )
        return steps._replace(allowed=np.array(allowed))

    def _allowed(self, obs: Any, info: Any) -> Bools:
        """By PettingZoo's convention, in the observation or in the info."""
        given = next(
            (each[_MASK] for each in (obs, info) if isinstance(each, Mapping) and _MASK in each),
            None,
        )
        choices = self.spec.actions.choices
        if given is None:
            return np.ones(choices, bool)
        mask: Bools = np.hstack([part for part in given if part is not None]) != 0
        if mask.shape != (choices,):
            raise GameError(f"An action_mask has {mask.size} entries, for {choices} choices.")
        return mask


def _leaves(space: Space, path: Path = ()) -> Iterator[tuple[Path, Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(part, (*path, key))
    else:
        yield path, space


def _channels_last(shape: tuple[int, ...]) -> bool:
    return shape[2] <= shape[0]


def _sensor(path: Path, space: Space) -> ObservationSpec:
    name = ".".join(map(str, path)) or "obs_0"
    if not isinstance(
        space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    ):
        raise GameError(
            f"Cannot train on the observation space {space}. Tiltyard takes Box, Discrete, "
            "MultiDiscrete and MultiBinary, and any Dict or Tuple of them."
        )
    if isinstance(space, spaces.Box) and len(space.shape) == 3:
        a, b, c = space.shape
        shape = (c, a, b) if _channels_last(space.shape) else (a, b, c)
        if min(shape[1:]) >= _SMALLEST_IMAGE:
            return ObservationSpec(
                shape, name, as_bytes=space.dtype == np.uint8 and space.high.max() == 255
            )
    return ObservationSpec((spaces.flatdim(space),), name)


def _action_part(space: Space) -> ActionSpec:
    if isinstance(space, spaces.Discrete):
        return ActionSpec(branches=(int(space.n),))
    if isinstance(space, spaces.MultiDiscrete):
        return ActionSpec(branches=tuple(space.nvec.ravel().tolist()))
    if isinstance(space, spaces.MultiBinary):
        return ActionSpec(branches=(2,) * spaces.flatdim(space))
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return ActionSpec(continuous=space.low.size)
    raise GameError(
        f"Cannot train on the action space {space}. Tiltyard takes Box of floats, Discrete, "
        "MultiDiscrete and MultiBinary, and any Dict or Tuple of them."
    )


def _converter(space: Any, used: list[int]) -> Callable[[NDArray[Any], NDArray[Any]], Any]:
    """From one agent's continuous and discrete rows. `used` counts the columns dealt so far."""
    if isinstance(space, spaces.Dict):
        by_key = {key: _converter(part, used) for key, part in space.items()}
        return lambda c, d: {key: convert(c, d) for key, convert in by_key.items()}
    if isinstance(space, spaces.Tuple):
        parts = [_converter(part, used) for part in space]
        return lambda c, d: tuple(convert(c, d) for convert in parts)
    own, kind = _action_part(space), int(not isinstance(space, spaces.Box))
    span = slice(used[kind], used[kind] + own.columns)
    used[kind] = span.stop
    if isinstance(space, spaces.Discrete):
        return lambda c, d: int(d[span.start] + space.start)
    if not isinstance(space, spaces.Box):
        return lambda c, d: (d[span].reshape(space.shape) + getattr(space, "start", 0)).astype(
            space.dtype
        )
    bounded = space.bounded_below & space.bounded_above  # elsewhere there is nothing to scale to
    low, high = np.where(bounded, space.low, -1.0), np.where(bounded, space.high, 1.0)
    middle, half = high / 2 + low / 2, high / 2 - low / 2
    return lambda c, d: (
        (middle + half * c[span].reshape(space.shape))
        .astype(space.dtype)
        .clip(space.low, space.high)
    )
