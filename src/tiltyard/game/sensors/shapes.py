"""`Shapes2D`: circles and walls in NumPy arrays, against which a `RaySensor` casts its rays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.errors import AgentError

Array = NDArray[np.float64]
Points = NDArray[np.complex128]


class Shapes2D:
    """Circles and walls, against which all rays are cast at once. Pass it as `cast`.

    It keeps the arrays that it is given, so change them in place to move things; NaN hides one.
    As in Unity, a ray ignores what it starts inside of, such as its own agent.
    """

    def __init__(self) -> None:
        self._centres: list[Array] = [np.zeros(0)]
        self._ends: list[Array] = []
        self._radii: tuple[float, ...] = ()  # of each circle
        self._tags: tuple[Any, ...] = ()  # of each circle, and then of each wall

    def add_circles(self, centres: Array, radius: float, tag: Any = None) -> None:
        """Add n circles. `centres` is a NumPy array of [n, 2]."""
        self._centres.append(_checked("centres", centres, (2,)))
        circles = len(self._radii)
        self._tags = self._tags[:circles] + (tag,) * len(centres) + self._tags[circles:]
        self._radii += (float(radius),) * len(centres)

    def add_walls(self, ends: Array, tag: Any = None) -> None:
        """Add n walls. `ends` is a NumPy array of [n, 2, 2]: the two ends of each wall."""
        self._ends.append(_checked("ends", ends, (2, 2)))
        self._tags += (tag,) * len(ends)

    def __call__(
        self, position: Any, directions: Array, length: float, radius: float
    ) -> tuple[Array, list[Any]]:
        origins = np.array([complex(*position)])
        turns = np.ascontiguousarray(directions, np.float64).view(np.complex128).T
        distances, shapes = cast_rays(origins, turns, self._points()[None], self._radii, radius)
        hits, tags = distances[0] <= length, (None, *self._tags)
        return np.where(hits, distances[0], np.inf), [tags[i] for i in (shapes[0] * hits).tolist()]

    def _points(self) -> Array:
        """A copy of x and y of each centre, and then of the two ends of each wall."""
        return np.concatenate(self._centres + self._ends, axis=None)


@np.errstate(invalid="ignore", divide="ignore")  # a miss passes through as NaN
def cast_rays(
    origins: Points, directions: Points, points: Array, radii: Sequence[float], radius: float
) -> tuple[Array, NDArray[np.intp]]:
    """For n agents, from [n], [n, rays] and their [n, numbers] of `Shapes2D._points`.

    Returns [n, rays] of the distance to the first shape, and of its number from 1. A ray that meets
    none has infinity and 0.
    """
    # Points are complex numbers, so that one product turns them into each ray's own frame:
    # the real part is along the ray, and the imaginary part is beside it.
    places = (points.view(np.complex128).T - origins)[..., None]
    turn, circles = directions.conj(), len(radii)
    reach = np.full((len(places), 1, 1), float(radius))
    reach[:circles, 0, 0] += radii
    turned = places * turn
    entries = turned.real - np.sqrt(reach**2 - turned.imag**2)
    ends = places[circles:]
    walls = _walls(ends[::2], ends[1::2], radius, turn, entries[circles:])
    distances = np.concatenate([np.full((1, *turn.shape), np.inf), entries[:circles], walls])
    distances[~(distances >= 0)] = np.inf
    return np.minimum.reduce(distances), distances.argmin(axis=0)


def _walls(start: Points, end: Points, radius: float, turn: Points, caps: Array) -> Array:
    """[walls, n, rays]. A thick ray meets a wall where a thin one meets it grown by the radius.

    `caps` has where it enters the circle around each end.
    """
    span = end - start
    origin = -start / span  # in the wall's own frame, where the wall runs from 0 to 1
    near_side = start + np.sign(origin.imag) * (1j * radius) * span / np.abs(span)
    first, across = turn * near_side, turn * span
    place = -first.imag / across.imag
    entry: Array = np.where((place >= 0) & (place <= 1), first.real + place * across.real, np.nan)
    if not radius:
        return entry
    nearest = np.minimum(np.maximum(origin.real, 0), 1)
    touching = np.abs((origin - nearest) * span) <= radius
    return np.where(touching, np.nan, np.fmin(entry, np.fmin(caps[::2], caps[1::2])))


def _checked(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    if not isinstance(array, np.ndarray) or array.shape[1:] != shape:
        raise AgentError(f"Shapes2D: {name} must be a NumPy array of shape {['n', *shape]}.")
    return array
