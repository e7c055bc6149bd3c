"""`GridSensor`: a top-down grid around the agent, laid out as Unity's grid sensor."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tiltyard.core.errors import AgentError
from tiltyard.game.sensors.base import Sensor, SensorError
from tiltyard.game.sensors.rays import Pose, tag_indices


class GridSensor(Sensor):
    """An image with a channel for each tag. A cell shows the nearest thing that overlaps it.

    `things()` gives (x, y, radius, tag) for each object that the agent may see. `size` is the
    number of cells across the heading and along it. Row 0 is on the agent's far right, and the
    columns go from behind it to ahead of it. Without `rotate`, ahead is +y.
    """

    def __init__(
        self,
        things: Callable[[], Iterable[tuple[float, float, float, Any]]],
        pose: Pose,
        tags: Sequence[Any],
        *,
        size: tuple[int, int] = (16, 16),
        cell: float = 1.0,
        rotate: bool = True,
        png: bool = True,
        name: str = "GridSensor-OneHot",
    ) -> None:
        super().__init__(name, (len(tags), *size), png=png)
        if not cell > 0:
            raise AgentError(f"Sensor {name!r}: cell must be above 0.")
        self._things, self._pose, self._cell, self._rotate = things, pose, cell, rotate
        self._tags = tag_indices(name, tags)
        self._lefts, self._aheads = (cell * (np.arange(n) - (n - 1) / 2) for n in size)

    def observe(self) -> ArrayLike:
        (x0, y0), heading = self._pose()
        cos, sin = (math.cos(heading), math.sin(heading)) if self._rotate else (0.0, 1.0)
        seen = [(x - x0, y - y0, r, tag) for x, y, r, tag in self._things() if tag in self._tags]
        if not np.isfinite([cos, *(number for thing in seen for number in thing[:3])]).all():
            raise SensorError(f"sensor '{self.name}' was given a place that is NaN or infinite.")
        shown = np.full(self.shape[1:], -1)
        for x, y, radius, tag in sorted(seen, key=lambda thing: -math.hypot(*thing[:2])):
            across = np.maximum(np.abs(self._lefts - (y * cos - x * sin)) - self._cell / 2, 0)
            along = np.maximum(np.abs(self._aheads - (x * cos + y * sin)) - self._cell / 2, 0)
            shown[np.hypot(across[:, None], along) <= radius] = self._tags[tag]
        one_hot = shown == np.arange(len(self._tags))[:, None, None]
        image: ArrayLike = one_hot * np.uint8(255) if self.png else one_hot
        return image
