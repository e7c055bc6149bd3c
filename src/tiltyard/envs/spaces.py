"""Gymnasium's spaces as sensors and actions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
        self._anything = np.ones(actions.choices, bool)
        self._boxes = [isinstance(space, spaces.Box) for _, space in self._leaves]

    def action(self, continuous: NDArray[Any], discrete: NDArray[Any]) -> Any:
        return self._convert(continuous, discrete)

    def actions(self, continuous: NDArray[Any], discrete: NDArray[Any]) -> Iterable[Any]:
        """Of many agents."""
        if isinstance(self._action_space, spaces.Dict | spaces.Tuple):
            return map(self._convert, continuous, discrete)
        converted: Iterable[Any] = self._convert(continuous, discrete)
        return converted

    def record(
        self, agent: int, obs: Any, reward: Any, info: Any, interrupted: bool = False
    ) -> tuple[Any, ...]:
        """A row for `steps`. It holds copies, because an environment may reuse its arrays."""
        columns: list[NDArray[Any]] = []
        sensors = self.spec.observations
        for (path, space), sensor, box in zip(self._leaves, sensors, self._boxes, strict=True):
            value = obs
            for key in path:
                value = value[key]
            if len(sensor.shape) == 1:
                flat = value if box else spaces.flatten(space, value)
                columns.append(np.array(flat, np.float32).ravel())
            else:
                image = np.array(value, sensor.dtype)
                columns.append(image.transpose(2, 0, 1) if _channels_last(image.shape) else image)
        reward = reward if isinstance(reward, float) else np.asarray(reward).item()
        unmasked = not info and isinstance(obs, np.ndarray)
        allowed = self._anything if unmasked else self._allowed(obs, info)
        return agent, columns, reward, interrupted, allowed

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
            return self._anything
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
    """From one agent's continuous and discrete rows, or unless the space has parts from many's.

    `used` counts the columns dealt so far.
    """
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
        return lambda c, d: (d[..., span.start] + space.start).tolist()

    def shaped(columns: NDArray[Any]) -> NDArray[Any]:
        return columns[..., span].reshape(columns.shape[:-1] + space.shape)

    if not isinstance(space, spaces.Box):
        return lambda c, d: (shaped(d) + getattr(space, "start", 0)).astype(space.dtype)
    bounded = space.bounded_below & space.bounded_above  # elsewhere there is nothing to scale to
    low, high = np.where(bounded, space.low, -1.0), np.where(bounded, space.high, 1.0)
    middle, half = high / 2 + low / 2, high / 2 - low / 2
    return lambda c, d: (middle + half * shaped(c)).astype(space.dtype).clip(space.low, space.high)
