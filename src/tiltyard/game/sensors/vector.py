"""The sensors that a game fills with numbers: vectors, buffers and observed attributes."""

import logging
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tiltyard.core.errors import AgentError
from tiltyard.game.sensors.base import Sensor, SensorError

log = logging.getLogger(__name__)

_PLAIN = frozenset({float, int, bool, np.float64})


class VectorSensor(Sensor):
    """A vector of `size` numbers. Add them during `collect_observations`."""

    def __init__(self, size: int, *, name: str | None = None, goal: bool = False) -> None:
        name = name or f"VectorSensor_size{size}{'_GoalSignal' if goal else ''}"
        super().__init__(name, (size,), goal=goal)
        self._values: list[Any] = []

    def add(self, *values: Any) -> None:
        """Add numbers, bools, and sequences or arrays of them, such as a position."""
        if _PLAIN.issuperset(map(type, values)):
            self._values += values
            return
        for value in values:
            if type(value) in _PLAIN:
                self._values.append(value)
            elif isinstance(value, np.ndarray | np.generic):
                self._values += value.ravel().tolist()
            elif isinstance(value, Real):
                self._values.append(float(value))
            elif isinstance(value, str) or not hasattr(value, "__len__"):
                raise SensorError(f"sensor '{self.name}' takes numbers, not {value!r}.")
            else:
                self.add(*value)

    def add_one_hot(self, index: int, size: int) -> None:
        """Add `size` numbers that are 0, except for a 1 at `index` if there is such an index."""
        if size > self.shape[0]:
            raise wrong_count_error(self.name, len(self._values) + size, self.shape[0])
        self._values += [i == index for i in range(size)]

    def clear(self) -> None:
        self._values = []

    def observe(self) -> ArrayLike:
        if len(self._values) != self.shape[0]:
            raise wrong_count_error(self.name, len(self._values), self.shape[0])
        return self._values


class NoVector(VectorSensor):
    """What `collect_observations` is given by a behavior that declares no observations."""

    def __init__(self) -> None:
        super().__init__(1)

    def add(self, *values: Any) -> None:
        raise SensorError("its Behavior has observations=0. Set that to the count that it adds.")

    def add_one_hot(self, index: int, size: int) -> None:
        self.add()


def wrong_count_error(sensor: str, given: int, size: int) -> SensorError:
    return SensorError(
        f"sensor '{sensor}' was given {given} observations, but its size is {size}. "
        f"Give it {size} in collect_observations, or declare {given}."
    )


class BufferSensor(Sensor):
    """Up to `max_entities` rows of `size` numbers, appended during `collect_observations`.

    Trainers take a row whose squares sum to less than 0.01 as absent, so give each a constant 1.
    """

    def __init__(self, max_entities: int, size: int, *, name: str = "BufferSensor") -> None:
        super().__init__(name, (max_entities, size))
        self._rows = np.zeros(self.shape)
        self._count = 0
        self._warned = False

    def append(self, row: ArrayLike) -> None:
        """Add one entity, as `size` numbers. A full buffer drops it, and warns once."""
        capacity, size = self.shape
        if np.shape(row) != (size,):
            raise SensorError(
                f"sensor '{self.name}' was given a row of shape {np.shape(row)}. "
                f"Append one entity at a time, as {size} numbers."
            )
        if self._count < capacity:
            self._rows[self._count] = row
            self._count += 1
        elif not self._warned:
            self._warned = True
            log.warning("Sensor '%s' holds %d entities, and drops the rest.", self.name, capacity)

    def clear(self) -> None:
        self._rows[:] = 0
        self._count = 0

    def observe(self) -> ArrayLike:
        return self._rows


class AttributeSensor(Sensor):
    """An attribute or property named in `Agent.observable`. Its first value fixes its size."""

    def __init__(self, label: str, owner: object, attribute: str) -> None:
        self._owner, self._attribute = owner, attribute
        name = f"ObservableAttribute:{type(owner).__name__}.{attribute}"
        self._vector = VectorSensor(1, name=name)
        try:
            super().__init__(name, (len(self.observe()),))
        except (AttributeError, SensorError) as error:
            raise AgentError(
                f"{label} cannot observe '{attribute}': {error} Give it a number, a sequence or an "
                "enum in __init__ or initialize."
            ) from error

    def observe(self) -> list[Any]:
        value = getattr(self._owner, self._attribute)
        if isinstance(value, Enum):
            value = [value is each for each in type(value)]
        self._vector.clear()
        self._vector.add(value)
        return self._vector._values
