"""Which sensors and values of a changed game are those of the earlier one."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tiltyard.core.errors import ConfigError, listing
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Ints

NEW = -1  # in place of an earlier index
_STACK = re.compile(r"StackingSensor_size([0-9]+)_")
_SIZE = re.compile(r"_size[0-9]+")
_INTERLEAVED = re.compile(r"Ray|Grid")  # a new tag or ray changes the meaning of most values

Positions = Mapping[str, Sequence[int]]  # by the name of a sensor: `changed_observations`


class Match(NamedTuple):
    """A sensor that both games have."""

    earlier: int  # its index in the earlier game
    values: Ints | None  # of a vector: the earlier index of each value, or NEW


def match_sensors(old: BehaviorSpec, new: BehaviorSpec, changed: Positions) -> dict[int, Match]:
    """By the index in the new game. Sensors are matched by name, and the rest by shape."""
    if unknown := changed.keys() - {sensor.name for sensor in new.observations}:
        raise ConfigError(
            f"`changed_observations` names {listing(sorted(unknown))}, but the sensors are "
            f"{listing(sensor.name for sensor in new.observations)}"
        )
    rules: list[Callable[[ObservationSpec, ObservationSpec], bool]] = [
        lambda a, b: a.name == b.name,
        lambda a, b: _plain_name(a) == _plain_name(b),
        lambda a, b: a.shape == b.shape,
    ]
    free = {index: sensor for index, sensor in enumerate(old.observations) if sensor.size}
    matches: dict[int, Match] = {}
    for rule in rules:
        for index, sensor in enumerate(new.observations):
            fitting = (
                i for i, was in free.items() if rule(was, sensor) and _fits(was, sensor, changed)
            )
            earlier = next(fitting, None) if sensor.size and index not in matches else None
            if earlier is not None:
                matches[index] = Match(earlier, _values(free.pop(earlier), sensor, changed))
    return dict(sorted(matches.items()))


def leading(old_count: int, new_count: int) -> Ints:
    """For things that are added and removed at the end."""
    return np.where(np.arange(new_count) < old_count, np.arange(new_count), NEW)


def match_choices(old: ActionSpec, new: ActionSpec) -> Ints:
    """The earlier index of each choice, with the branches side by side."""
    result = np.full(new.choices, NEW)
    for (start, end), (old_start, old_end) in zip(new.spans, old.spans, strict=False):
        kept = min(end - start, old_end - old_start)
        result[start : start + kept] = old_start + np.arange(kept)
    return result


def describe(old: BehaviorSpec, new: BehaviorSpec, matches: Mapping[int, Match]) -> Iterator[str]:
    """One line for each sensor, and for each change of the actions."""
    for index, sensor in enumerate(new.observations):
        if match := matches.get(index):
            yield _describe_sensor(old.observations[match.earlier], sensor, match.values)
        elif sensor.size:
            yield f"New: the sensor '{sensor.name}'."
    kept = {match.earlier for match in matches.values()}
    for index, sensor in enumerate(old.observations):
        if sensor.size and index not in kept:
            yield f"Gone: the sensor '{sensor.name}'."
    before, now = old.actions, new.actions
    if before.continuous != now.continuous:
        yield f"Continuous actions: {before.continuous} -> {now.continuous}, changed at the end."
    if before.branches != now.branches:
        sizes = f"{list(before.branches)} -> {list(now.branches)}"
        yield f"Discrete branches: {sizes}, with branches and choices changed at the end."


def _describe_sensor(was: ObservationSpec, sensor: ObservationSpec, values: Ints | None) -> str:
    line = f"Kept: the sensor '{sensor.name}'"
    if was.name != sensor.name:
        line += f", which was '{was.name}'"
    if values is not None:
        gone = np.setdiff1d(np.arange(was.size), values)
        for what, indices in [("New", np.flatnonzero(values == NEW)), ("Gone", gone)]:
            if len(indices):
                line += f". {what}: its values {np.array2string(indices, threshold=20)}"
    return f"{line}."


def _plain_name(sensor: ObservationSpec) -> str:
    """Unity puts the size and the number of stacked frames into the name."""
    return _SIZE.sub("", _STACK.sub("", sensor.name))


def _frames(sensor: ObservationSpec) -> int:
    stacked = _STACK.match(sensor.name)
    frames = int(stacked[1]) if stacked else 1
    return frames if frames and sensor.size % frames == 0 else 1


def _fits(was: ObservationSpec, sensor: ObservationSpec, changed: Positions) -> bool:
    """Whether the earlier weights can read it. A buffer sensor may have more or fewer entities."""
    if len(was.shape) != len(sensor.shape):
        return False
    if len(sensor.shape) > 1:
        return was.shape[1:] == sensor.shape[1:] and (
            len(was.shape) == 2 or was.size == sensor.size
        )
    is_resized = was.size // _frames(was) != sensor.size // _frames(sensor)
    return not (is_resized and _INTERLEAVED.search(sensor.name)) or sensor.name in changed


def _values(was: ObservationSpec, sensor: ObservationSpec, changed: Positions) -> Ints | None:
    """The newest of stacked frames comes last."""
    if len(sensor.shape) > 1:
        return None
    before, now = was.size // _frames(was), sensor.size // _frames(sensor)
    longer, count = max(before, now), abs(now - before)
    positions = list(changed.get(sensor.name, range(longer - count, longer)))
    shared = np.setdiff1d(np.arange(longer), positions)
    if len(positions) != count or len(shared) != longer - count:
        raise ConfigError(
            f"'{sensor.name}' had {before} values and has {now}, so `changed_observations` needs "
            f"{count} different positions from 0 to {longer - 1}, and not {positions}"
        )
    frame = shared
    if now > before:
        frame = np.full(now, NEW)
        frame[shared] = np.arange(before)
    earlier_frames = np.arange(_frames(was) - _frames(sensor), _frames(was))[:, None]
    return np.where(
        (frame == NEW) | (earlier_frames < 0), NEW, frame + before * earlier_frames
    ).ravel()
