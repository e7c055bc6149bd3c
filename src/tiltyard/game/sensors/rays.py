"""`RaySensor`: a fan of rays, laid out as Unity's ray perception sensor."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiltyard.core.errors import AgentError
from tiltyard.game.sensors.base import Sensor, SensorError
from tiltyard.game.sensors.ray_queue import Fan, RayQueue, ray_observations, shared_fan
from tiltyard.game.sensors.shapes import Shapes2D
from tiltyard.game.utils import check_int

Pose = Callable[[], tuple[Any, float]]
"""Gives a position, and a heading in radians from +x towards +y."""

Cast = Callable[[Any, NDArray[np.float64], float, float], tuple[ArrayLike, Sequence[Any]]]
"""(position, unit directions [n, 2], length, radius) to each ray's distance and tag.

A ray that hits nothing has a distance above `length`, such as infinity.
"""


class RaySensor(Sensor):
    """Observes what a fan of rays hits, as (tags + 2) numbers for each ray.

    They are a one-hot of the tag that the ray hit, 1 if it hit nothing, and distance / length. The
    middle ray is first, then right and left in turn. Without `alternating` they go right to left.
    """

    def __init__(
        self,
        cast: Cast,
        pose: Pose,
        tags: Sequence[Any],
        *,
        rays_per_direction: int = 3,
        max_degrees: float = 70.0,
        length: float = 20.0,
        radius: float = 0.0,
        alternating: bool = True,
        name: str = "RayPerceptionSensor",
    ) -> None:
        count = check_int(f"Sensor {name!r}", "rays_per_direction", rays_per_direction, 0)
        if not (length > 0 and radius >= 0):
            raise AgentError(f"Sensor {name!r}: length must be above 0, and radius not below.")
        super().__init__(name, ((len(tags) + 2) * (2 * count + 1),))
        self._tags = tag_indices(name, tags)
        self._cast, self._pose, self._length, self._radius = cast, pose, length, radius
        turns = sorted(range(-count, count + 1), key=abs if alternating else int)
        self._angles = np.radians(max_degrees / max(count, 1)) * np.array(turns)
        self._fan: Fan | None = None

    def observe(self) -> ArrayLike:
        position, heading = self._pose()
        angles = heading + self._angles
        directions = np.exp(1j * angles).view(np.float64).reshape(-1, 2)
        distances, tags = self._cast(position, directions, self._length, self._radius)
        fractions = np.asarray(distances, np.float64) / self._length
        if fractions.shape != angles.shape or len(tags) != len(angles):
            raise SensorError(
                f"sensor '{self.name}' cast {len(angles)} rays. "
                "Its cast function must return that many distances, and that many tags."
            )
        columns = np.array([self._tags.get(tag, -1) for tag in tags])
        return ray_observations(fractions, columns, len(self._tags)).ravel()

    def _observe_later(self, queue: RayQueue, out: NDArray[Any]) -> bool:
        """In place of `observe`. Returns whether the queue will write into `out`."""
        shapes = self._cast
        if type(shapes) is not Shapes2D or type(self).observe is not RaySensor.observe:
            return False
        position, heading = self._pose()
        if not self._fan or self._fan.shapes != len(shapes._tags):
            self._fan = shared_fan(
                angles=tuple(self._angles.tolist()),
                length=float(self._length),
                radius=float(self._radius),
                tags=len(self._tags),
                radii=shapes._radii,
                columns=tuple(self._tags.get(tag, -1) for tag in shapes._tags),
            )
        origin = complex(position[0], position[1])
        queue.add(self._fan, origin, float(heading), shapes._points(), out)
        return True


def tag_indices(sensor: str, tags: Sequence[Any]) -> dict[Any, int]:
    """Returns the index of each tag, after checking that none is repeated."""
    indices = {tag: index for index, tag in enumerate(tags)}
    if isinstance(tags, str) or len(indices) != len(tags):
        raise AgentError(f"Sensor {sensor!r}: tags is a list without repeats, not {tags!r}.")
    return indices
