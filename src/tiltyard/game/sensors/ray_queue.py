"""Casting the rays of all agents together, as a NumPy call costs more than one agent's rays."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.game.sensors.shapes import Array, cast_rays

_MOST_PAIRS = 2**14  # of a ray and a point, in one call; more would leave the processor's cache


class Fan:
    """What agents must have in common for one call. Their shapes may lie anywhere.

    `radii` are those of the circles. `columns` has for each shape the place of its tag, or -1.
    """

    def __init__(
        self,
        angles: tuple[float, ...],
        length: float,
        radius: float,
        tags: int,
        radii: tuple[float, ...],
        columns: tuple[int, ...],
    ) -> None:
        self.shapes = len(columns)
        self.pairs = len(angles) * (2 * len(columns) - len(radii) + 1)
        self._directions = np.exp(1j * np.array(angles))
        self._length, self._radius, self._radii = length, radius, radii
        # What a ray shows, apart from its distance, for a miss and for each shape.
        fractions = np.array([np.inf, *[0] * len(columns)])
        self._shown = ray_observations(fractions, np.array([-1, *columns]), tags).astype(np.float32)

    def observe(self, origins: Any, headings: Any, points: bytes) -> NDArray[np.float32]:
        """[n, values], from the `Shapes2D._points` of n agents, one after the other."""
        places = np.frombuffer(points, np.complex128).reshape(len(origins), -1).T
        places = np.subtract(places, origins, order="C")
        places *= np.exp(np.multiply(headings, -1j))
        distances, shapes = cast_rays(places, self._directions, self._radii, self._radius)
        observed = self._shown.take(shapes * (distances <= self._length), axis=0)
        observed[..., -1] = np.minimum(distances / self._length, 1)
        return observed.reshape(len(origins), -1)


shared_fan = lru_cache(maxsize=256)(Fan)


class RayQueue:
    """Holds what each sensor would see, until `cast` fills in all their observations."""

    def __init__(self) -> None:
        self._waiting: dict[Fan, list[tuple[complex, float, bytes, Any]]] = defaultdict(list)

    def add(self, fan: Fan, origin: complex, heading: float, points: bytes, out: Any) -> None:
        """`points` is a copy of the shapes' places, and `out` is a flat array to be filled."""
        self._waiting[fan].append((origin, heading, points, out))

    def cast(self) -> None:
        while self._waiting:
            fan, views = self._waiting.popitem()
            size = max(_MOST_PAIRS // fan.pairs, 1)
            for start in range(0, len(views), size):
                origins, headings, points, outs = zip(*views[start : start + size], strict=True)
                observed = fan.observe(origins, headings, b"".join(points))
                for out, values in zip(outs, observed, strict=True):
                    out[:] = values


def ray_observations(fractions: Array, columns: NDArray[Any], tags: int) -> Array:
    """[..., tags + 2], from each ray's distance over its length, and the place of its tag or -1."""
    ones = np.where(fractions > 1, tags, columns)
    observed: Array = (ones[..., None] == np.arange(tags + 2)).astype(np.float64)
    observed[..., -1] = np.minimum(fractions, 1)
    return observed
