"""Gymnasium's spaces as sensors and actions."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tiltyard.core.errors import GameError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Bools, Steps
from tiltyard.envs.foreign import space_metadata

Space = spaces.Space[Any]
_KeyPath = tuple[Any, ...]  # the keys and indices that lead to a part of a nested space
_SMALLEST_IMAGE = 20  # that the default encoder takes; a smaller board is a vector
_MASK = "action_mask"


class Row(NamedTuple):
    """One agent's record."""

    agent: int
    obs: list[NDArray[Any]]
    reward: float
    interrupted: bool
    action_mask: Bools


class SpaceAdapter:
    """Converts between one agent's Gymnasium spaces and a behavior's observations and actions."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self._leaves = [(p, s) for p, s in _leaves(observation_space) if p[:1] != (_MASK,)]
        self._action_space = action_space
        parts = [_action_part(space) for _, space in _leaves(action_space)]
        actions = ActionSpec(sum(p.continuous for p in parts), sum((p.branches for p in parts), ()))
        sensors = tuple(_sensor(*leaf) for leaf in self._leaves)
        described = space_metadata.describe(observation_space, action_space)
        self.spec = BehaviorSpec(sensors, actions, spaces=described)
        self._convert = _converter(action_space, Counter())
        self._all_allowed = np.ones(actions.choices, bool)
        self._boxes = [isinstance(space, spaces.Box) for _, space in self._leaves]

    def action(self, continuous: NDArray[Any], discrete: NDArray[Any]) -> Any:
        """One agent's action in its own space, from rows of shape [continuous] and [branches]."""
        return self._convert(continuous, discrete)

    def actions(self, continuous: NDArray[Any], discrete: NDArray[Any]) -> Iterable[Any]:
        """The actions of n agents, from arrays of shape [n, continuous] and [n, branches]."""
        if isinstance(self._action_space, spaces.Dict | spaces.Tuple):
            return map(self._convert, continuous, discrete)
        converted: Iterable[Any] = self._convert(continuous, discrete)
        return converted

    def batch_size(self, obs: Any) -> int | None:
        """How many observations these are, if they have a batch axis as a vector's have."""
        path, space = self._leaves[0]
        shape = np.shape(_part(obs, path))
        return shape[0] if shape and shape[1:] == space.shape else None

    def record(
        self, agent: int, obs: Any, reward: Any, info: Any, interrupted: bool = False
    ) -> Row:
        """A row for `steps`. It holds copies, because an environment may reuse its arrays."""
        columns: list[NDArray[Any]] = []
        sensors = self.spec.observations
        for (path, space), sensor, box in zip(self._leaves, sensors, self._boxes, strict=True):
            value = _part(obs, path)
            if not box:
                columns.append(_flattened(path, space, value))
                continue
            array = np.array(value, sensor.dtype)
            if len(sensor.shape) == 1 and array.size == sensor.shape[0]:
                columns.append(array.ravel())
            elif array.shape == space.shape:
                columns.append(array.transpose(2, 0, 1) if _channels_last(array.shape) else array)
            else:
                raise _misfit(path, f"has the shape {array.shape}", space)
        reward = reward if isinstance(reward, float) else np.asarray(reward).item()
        unmasked = not info and isinstance(obs, np.ndarray)
        action_mask = self._all_allowed if unmasked else self._action_mask(obs, info)
        return Row(agent, columns, reward, interrupted, action_mask)

    def steps(self, records: Sequence[Row]) -> Steps:
        """The rows of n agents, stacked into columns."""
        agent, obs, reward, interrupted, action_mask = zip(*records, strict=True)
        columns = tuple(map(np.array, zip(*obs, strict=True)))
        ids = np.array(agent, np.int32)
        rewards = np.array(reward, np.float32)
        steps = Steps.plain(self.spec, ids, columns, rewards, np.array(interrupted, bool))
        return steps._replace(action_mask=np.array(action_mask))

    def _action_mask(self, obs: Any, info: Any) -> Bools:
        """The mask in the observation or in the info, where PettingZoo's convention puts it."""
        for container in (obs, info):
            if isinstance(container, Mapping) and _MASK in container:
                return _mask(self._action_space, container[_MASK])
        for container in (obs, info):
            nested = _nested_mask(container)
            if nested is not None:
                return _mask(self._action_space, nested)
        return self._all_allowed


def _part(obs: Any, path: _KeyPath) -> Any:
    try:
        for key in path:
            obs = obs[key]
    except (LookupError, TypeError) as error:
        name = ".".join(map(str, path))
        raise GameError(f"The observation needs the part '{name}', but has none.") from error
    return obs


def _flattened(path: _KeyPath, space: Any, value: Any) -> NDArray[np.float32]:
    """One-hot values, or bits."""
    array = np.asarray(value)
    fits = array.size == math.prod(space.shape) and array.dtype.kind in "biuf"
    if fits and not isinstance(space, spaces.MultiBinary):
        array = array.reshape(space.shape).astype(np.int64)
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        fits = bool(((array >= space.start) & (array < space.start + sizes)).all())
    if not fits:
        raise _misfit(path, f"is {value!r:.80}", space)
    return np.array(spaces.flatten(space, array), np.float32).ravel()


def _misfit(path: _KeyPath, problem: str, space: Space) -> GameError:
    name = f" '{'.'.join(map(str, path))}'" if path else ""
    return GameError(
        f"The observation{name} {problem}. Expected one of the shape {space.shape}, in "
        f"{space!s:.200}."
    )


def _nested_mask(container: Any) -> Any:
    """The `action_mask` at any depth, or None. Several are those of the action's parts."""
    if isinstance(container, tuple):
        container = dict(enumerate(container))
    if not isinstance(container, Mapping):
        return None
    if _MASK in container:
        return container[_MASK]
    masks = {key: _nested_mask(value) for key, value in container.items()}
    found = {key: mask for key, mask in masks.items() if mask is not None}
    return found if len(found) > 1 else next(iter(found.values()), None)


def _mask(space: Any, given: Any) -> Bools:
    """A mask of shape [choices], from a flat one or from the form that `space.sample` takes."""
    choices = sum(_action_part(leaf).choices for _, leaf in _leaves(space))
    if given is None or not choices:
        return np.ones(choices, bool)
    if isinstance(given, Mapping):
        parts = _parts(space)
        if not given.keys() <= parts.keys():
            raise GameError(f"An action_mask has the keys {list(given)}, for the actions {space}.")
        return np.concatenate([_mask(part, given.get(key)) for key, part in parts.items()])
    entries = _entries(given)
    if entries is not None and entries.size == choices:
        action_mask: Bools = entries != 0
        return action_mask
    is_binary = isinstance(space, spaces.MultiBinary)
    if entries is not None and is_binary and 2 * entries.size == choices:
        return np.stack([entries != 1, entries != 0], axis=1).ravel()  # 2 leaves the bit free
    if isinstance(given, list | tuple) and len(given) == len(_parts(space)):
        return _mask(space, dict(zip(_parts(space), given, strict=True)))
    size = "no" if entries is None else entries.size
    raise GameError(f"An action_mask has {size} entries, for {choices} choices.")


def _entries(given: Any) -> NDArray[Any] | None:
    """The numbers of a mask in a row. None if it has keys, for their order means nothing."""
    if isinstance(given, Mapping):
        return None
    if not isinstance(given, list | tuple) and np.asarray(given).dtype != object:
        return np.ravel(given)
    rows = [np.zeros(0)]
    for part in given:
        row = np.zeros(0) if part is None else _entries(part)
        if row is None:
            return None
        rows.append(row)
    return np.concatenate(rows)


def _parts(space: Any) -> dict[Any, Space]:
    if isinstance(space, spaces.Dict):
        return dict(space.items())
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space))
    if isinstance(space, spaces.MultiDiscrete):
        return {index: space[index] for index in range(len(space.nvec))}
    return {}


def _leaves(space: Space, path: _KeyPath = ()) -> Iterator[tuple[_KeyPath, Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in _parts(space).items():
            yield from _leaves(part, (*path, key))
    else:
        yield path, space


def _channels_last(shape: tuple[int, ...]) -> bool:
    return shape[2] <= shape[0]


def _sensor(path: _KeyPath, space: Space) -> ObservationSpec:
    name = ".".join(map(str, path)) or "obs_0"
    if not isinstance(
        space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    ):
        raise GameError(
            f"Cannot train on the observation space {space}. Tiltyard takes Box, Discrete, "
            "MultiDiscrete and MultiBinary, and any Dict or Tuple of them."
        )
    if isinstance(space, spaces.Box) and len(space.shape) == 3:
        a, b, c = map(int, space.shape)
        shape = (c, a, b) if _channels_last(space.shape) else (a, b, c)
        if min(shape[1:]) >= _SMALLEST_IMAGE:
            as_bytes = bool(space.dtype == np.uint8 and space.high.max() == 255)
            return ObservationSpec(shape, name, as_bytes=as_bytes)
    return ObservationSpec((int(spaces.flatdim(space)),), name)


def _action_part(space: Space) -> ActionSpec:
    if isinstance(space, spaces.Discrete):
        return ActionSpec(branches=(int(space.n),))
    if isinstance(space, spaces.MultiDiscrete):
        return ActionSpec(branches=tuple(space.nvec.ravel().tolist()))
    if isinstance(space, spaces.MultiBinary):
        return ActionSpec(branches=(2,) * int(spaces.flatdim(space)))
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return ActionSpec(continuous=space.low.size)
    raise GameError(
        f"Cannot train on the action space {space}. Tiltyard takes Box of floats, Discrete, "
        "MultiDiscrete and MultiBinary, and any Dict or Tuple of them."
    )


def _converter(space: Any, used: Counter[str]) -> Callable[[NDArray[Any], NDArray[Any]], Any]:
    """A function from continuous and discrete columns to an action of this space.

    It takes one agent's rows. Unless the space is a Dict or a Tuple, it also takes those of many
    agents. `used` counts the columns that earlier parts of the space have taken.
    """
    if isinstance(space, spaces.Dict):
        by_key = {key: _converter(part, used) for key, part in space.items()}
        return lambda c, d: {key: convert(c, d) for key, convert in by_key.items()}
    if isinstance(space, spaces.Tuple):
        parts = [_converter(part, used) for part in space]
        return lambda c, d: tuple(convert(c, d) for convert in parts)
    kind = "continuous" if isinstance(space, spaces.Box) else "discrete"
    span = slice(used[kind], used[kind] + _action_part(space).columns)
    used[kind] = span.stop
    if isinstance(space, spaces.Discrete):
        return lambda c, d: (d[..., span.start] + space.start).tolist()

    def shaped(columns: NDArray[Any]) -> NDArray[Any]:
        return columns[..., span].reshape(columns.shape[:-1] + space.shape)

    if not isinstance(space, spaces.Box):
        return lambda c, d: (shaped(d) + getattr(space, "start", 0)).astype(space.dtype)
    low, high = _range(space)
    middle, half = high / 2 + low / 2, high / 2 - low / 2
    return lambda c, d: (middle + half * shaped(c)).astype(space.dtype).clip(space.low, space.high)


def _range(box: spaces.Box) -> tuple[NDArray[Any], NDArray[Any]]:
    """What [-1, 1] is scaled to: the bounds, where there are two.

    Elsewhere it stays as it is, unless one bound cuts into it. Then the range starts at that bound,
    and is as wide as the bound is far from 0, and at least 2.
    """
    both = box.bounded_below & box.bounded_above
    low, high = np.where(both, box.low, -1.0), np.where(both, box.high, 1.0)
    raised, lowered = ~both & (box.low > -1), ~both & (box.high < 1)
    low[raised], high[lowered] = box.low[raised], box.high[lowered]
    high[raised] = low[raised] + np.maximum(low[raised], 2)
    low[lowered] = high[lowered] - np.maximum(-high[lowered], 2)
    return low, high
