"""The base of all sensors, and stacking, which applies to any."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiltyard.core import limits
from tiltyard.core.errors import AgentError
from tiltyard.game.rules import whole


class Sensor:
    """Subclass it and write `observe` for a sensor of your own.

    `shape` is (size,), (entities, features) or (channels, height, width). With `png` an image is
    uint8, where 255 stands for 1. `goal` marks what tells the agent which task it has.
    """

    def __init__(
        self, name: str, shape: Sequence[int], *, goal: bool = False, png: bool = False
    ) -> None:
        self.name, self.goal, self.png = name, goal, png
        self.shape = tuple(whole(f"Sensor {name!r}", "each size", size, 1) for size in shape)
        if len(self.shape) not in ((3,) if png else (1, 2, 3)):
            raise AgentError(
                f"Sensor {name!r}: a shape has one to three sizes, and with png three."
            )
        limits.check_shapes(f"Sensor {name!r}", [self.shape])

    def clear(self) -> None:
        """Called before each `collect_observations`."""

    def observe(self) -> ArrayLike:
        """Called once after each `collect_observations`."""
        raise NotImplementedError(f"{type(self).__name__} needs an observe method")

    def reset(self) -> None:
        """Called when an episode is over."""


class StackingSensor(Sensor):
    """The last `stacks` observations of a vector or image, oldest first, from zeros."""

    def __init__(self, inner: Sensor, stacks: int) -> None:
        if len(inner.shape) == 2:
            raise AgentError(f"Sensor {inner.name!r} is a buffer, which cannot be stacked.")
        size = whole(f"Sensor {inner.name!r}", "stacks", stacks, 1) * inner.shape[0]
        name = f"StackingSensor_size{stacks}_{inner.name}"
        super().__init__(name, (size, *inner.shape[1:]), goal=inner.goal, png=inner.png)
        self._inner = inner
        self._frames = np.zeros(self.shape, np.uint8 if self.png else np.float32)

    def clear(self) -> None:
        self._inner.clear()

    def observe(self) -> ArrayLike:
        newest = checked(self._inner, self._inner.observe(), finite=False)
        self._frames = np.concatenate([self._frames[len(newest) :], newest])
        return self._frames

    def reset(self) -> None:
        self._frames = np.zeros_like(self._frames)
        self._inner.reset()


class SensorError(AgentError):
    """Raised without the agent's name, which the agent then adds."""


def checked(sensor: Sensor, observed: ArrayLike, finite: bool) -> NDArray[np.float32 | np.uint8]:
    """A copy of what a sensor observed, in its type."""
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
    if finite and not sensor.png and not np.isfinite(values).all():
        index = np.argwhere(~np.isfinite(values))[0].tolist()
        raise not_finite(sensor.name, values[*index], index)
    return values


def not_finite(sensor: str, value: float, index: Sequence[int]) -> SensorError:
    return SensorError(
        f"sensor '{sensor}' has {value} at index {list(index)}. "
        "Look for a division by zero, or physics that has blown up."
    )
