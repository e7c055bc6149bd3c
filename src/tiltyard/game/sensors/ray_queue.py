"""Casting the rays of all agents together, as a NumPy call costs more than one agent's rays."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.game.sensors.shapes import Array, cast_rays

_MOST_PAIRS = 2**15  # of a ray and a point, in one call; more would leave the processor's cache


class Fan(NamedTuple):
    """What agents must have in common for one call. Their shapes may lie anywhere."""

    angles: tuple[float, ...]
    length: float
    radius: float
    tags: int
    radii: tuple[float, ...]  # of the circles
    columns: tuple[int, ...]  # for each shape: the place of its tag, or -1


class RayQueue:
    """Holds what each sensor would see, until `cast` fills in all their observations."""

    def __init__(self) -> None:
        self._waiting: dict[Fan, list[tuple[complex, float, Array, Any]]] = defaultdict(list)

    def add(self, fan: Fan, origin: complex, heading: float, points: Array, out: Any) -> None:
        """`points` is a copy of the shapes' places, and `out` is a flat array to be filled."""
        self._waiting[fan].append((origin, heading, points, out))

    def cast(self) -> None:
        while self._waiting:
            fan, views = self._waiting.popitem()
            size = max(_MOST_PAIRS // (len(fan.angles) * (len(views[0][2]) + 1)), 1)
            for start in range(0, len(views), size):
                origins, headings, points, outs = zip(*views[start : start + size], strict=True)
                directions = np.exp(1j * np.add.outer(headings, fan.angles))
                distances, shapes = cast_rays(
                    np.array(origins), directions, np.array(points), fan.radii, fan.radius
                )
                columns = np.array((-1, *fan.columns))[shapes]
                observed = ray_observations(distances / fan.length, columns, fan.tags)
                for out, values in zip(outs, observed.reshape(len(outs), -1), strict=True):
                    out[:] = values


def ray_observations(fractions: Array, columns: NDArray[Any], tags: int) -> Array:
    """[..., tags + 2], from each ray's distance over its length, and the place of its tag or -1."""
    ones = np.where(fractions > 1, tags, columns)
    observed: Array = (ones[..., None] == np.arange(tags + 2)).astype(np.float64)
    observed[..., -1] = np.minimum(fractions, 1)
    return observed
