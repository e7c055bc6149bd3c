"""`Sensor`, the base of all sensors; `StackingSensor`; and the checks on what a sensor gives."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiltyard.core import limits
from tiltyard.core.errors import AgentError
from tiltyard.core.specs import ObservationSpec
from tiltyard.game.utils import check_int, unity_sort_key


class Sensor:
    """One observation of an agent. For a sensor of your own, subclass it and write `observe`.

    `shape` is (size,), (entities, features) or (channels, height, width). With `png` an image is
    uint8, where 255 stands for 1. `goal` marks a goal signal, which tells the agent its task.
    """

    def __init__(
        self, name: str, shape: Sequence[int], *, goal: bool = False, png: bool = False
    ) -> None:
        self.name, self.goal, self.png = name, goal, png
        self.shape = tuple(check_int(f"Sensor {name!r}", "each size", size, 1) for size in shape)
        if len(self.shape) not in ((3,) if png else (1, 2, 3)):
            raise AgentError(
                f"Sensor {name!r}: a shape has one to three sizes, and with png three."
            )
        limits.check_shapes(f"Sensor {name!r}", [self.shape])

    def clear(self) -> None:
        """Override this to prepare. It runs before each `collect_observations`."""

    def observe(self) -> ArrayLike:
        """Override this to return an array of `shape`. It runs after `collect_observations`."""
        raise NotImplementedError(f"{type(self).__name__} needs an observe method")

    def reset(self) -> None:
        """Override this to drop what belongs to an episode. It runs when the episode is over."""


class StackingSensor(Sensor):
    """The latest `stacks` vectors or images of `inner`, oldest first. They start as zeros."""

    def __init__(self, inner: Sensor, stacks: int) -> None:
        if len(inner.shape) == 2:
            raise AgentError(f"Sensor {inner.name!r} is a buffer, which cannot be stacked.")
        size = check_int(f"Sensor {inner.name!r}", "stacks", stacks, 1) * inner.shape[0]
        name = f"StackingSensor_size{stacks}_{inner.name}"
        super().__init__(name, (size, *inner.shape[1:]), goal=inner.goal, png=inner.png)
        self._inner = inner
        self._frames = np.zeros(self.shape, np.uint8 if self.png else np.float32)

    def clear(self) -> None:
        self._inner.clear()

    def observe(self) -> ArrayLike:
        newest = checked_array(self._inner, self._inner.observe(), allow_non_finite=True)
        self._frames = np.concatenate([self._frames[len(newest) :], newest])
        return self._frames

    def reset(self) -> None:
        self._frames = np.zeros_like(self._frames)
        self._inner.reset()


def stacked(sensor: Sensor, stacks: int) -> Sensor:
    return StackingSensor(sensor, stacks) if stacks > 1 else sensor


def in_input_order(owner: str, sensors: Sequence[Sensor]) -> list[Sensor]:
    """Unity sorts an agent's sensors by name."""
    for name, uses in Counter(sensor.name for sensor in sensors).items():
        if uses > 1:
            raise AgentError(f"{owner} has {uses} sensors named '{name}'. Give each its own name=.")
    return sorted(sensors, key=lambda sensor: unity_sort_key(sensor.name))


def specs_of(sensors: Sequence[Sensor]) -> tuple[ObservationSpec, ...]:
    return tuple(ObservationSpec(each.shape, each.name, each.goal, each.png) for each in sensors)


class SensorError(AgentError):
    """A fault in an observation. The agent catches it, and puts its own name in front."""


def checked_array(sensor: Sensor, observed: ArrayLike, *, allow_non_finite: bool) -> NDArray[Any]:
    """Returns a checked copy of what a sensor observed, as float32 or with `png` as uint8."""
    try:
        with np.errstate(over="ignore"):
            values = np.array(observed, None if sensor.png else np.float32)
    except (TypeError, ValueError) as error:
        raise SensorError(f"sensor '{sensor.name}' gave more than numbers: {error}") from error
    if values.shape != sensor.shape or (sensor.png and values.dtype != np.uint8):
        raise SensorError(
            f"sensor '{sensor.name}' gave {values.dtype} of shape {values.shape}. "
            f"Make it give {'uint8' if sensor.png else 'numbers'} of shape {sensor.shape}."
        )
    if not (allow_non_finite or sensor.png or np.isfinite(values).all()):
        index = np.argwhere(~np.isfinite(values))[0].tolist()
        raise non_finite_error(sensor.name, values[*index], index)
    return values


def non_finite_error(sensor: str, value: float, index: Sequence[int]) -> SensorError:
    return SensorError(
        f"sensor '{sensor}' has {value} at index {list(index)}. "
        "Look for a division by zero, or physics that has blown up."
    )
