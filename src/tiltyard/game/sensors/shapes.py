"""`Shapes2D`: circles and walls in NumPy arrays, against which a `RaySensor` casts its rays."""

from functools import lru_cache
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
        self._centres: list[Array] = []
        self._ends: list[Array] = []
        self._radii: tuple[float, ...] = ()  # of each circle
        self._tags: tuple[Any, ...] = ()  # of each circle, and then of each wall
        self._is_plain = True  # all arrays are float64, without gaps

    def add_circles(self, centres: Array, radius: float, tag: Any = None) -> None:
        """Add n circles. `centres` is a NumPy array of [n, 2]."""
        self._centres.append(self._checked("centres", centres, (2,)))
        circles = len(self._radii)
        self._tags = self._tags[:circles] + (tag,) * len(centres) + self._tags[circles:]
        self._radii += (float(radius),) * len(centres)

    def add_walls(self, ends: Array, tag: Any = None) -> None:
        """Add n walls. `ends` is a NumPy array of [n, 2, 2]: the two ends of each wall."""
        self._ends.append(self._checked("ends", ends, (2, 2)))
        self._tags += (tag,) * len(ends)

    def __call__(
        self, position: Any, directions: Array, length: float, radius: float
    ) -> tuple[Array, list[Any]]:
        places = np.frombuffer(self._points(), np.complex128)[:, None] - complex(*position)
        turns = np.ascontiguousarray(directions, np.float64).view(np.complex128).ravel()
        distances, shapes = cast_rays(places, turns, self._radii, radius)
        hits, tags = distances[0] <= length, (None, *self._tags)
        return np.where(hits, distances[0], np.inf), [tags[i] for i in (shapes[0] * hits).tolist()]

    def _points(self) -> bytes:
        """x and y of each centre, and then of the two ends of each wall, as float64."""
        arrays: list[Any] = self._centres + self._ends
        if not self._is_plain:
            arrays = [np.ascontiguousarray(each, np.float64) for each in arrays]
        return b"".join(arrays)

    def _checked(self, name: str, array: Array, shape: tuple[int, ...]) -> Array:
        if not isinstance(array, np.ndarray) or array.shape[1:] != shape:
            raise AgentError(f"Shapes2D: {name} must be a NumPy array of shape {['n', *shape]}.")
        self._is_plain &= array.dtype == np.float64 and array.flags.c_contiguous
        return array


@np.errstate(invalid="ignore", divide="ignore")  # a miss passes through as NaN
def cast_rays(
    places: Points, directions: Points, radii: tuple[float, ...], radius: float
) -> tuple[Array, NDArray[np.intp]]:
    """From the origin. `places` is [points, n] in the order of `Shapes2D._points`, for n agents.

    Returns [n, rays] of the distance to the first shape, and of its number from 1. A ray that meets
    none has infinity. A thick ray meets a wall where a thin one meets it grown by the radius: at
    its near side, or at the circle around one of its ends.
    """
    (points, n), circles = places.shape, len(radii)
    reach_squared, shape_numbers = _layout(radii, points, radius)
    ends = places[circles:].reshape(-1, 2, n)
    sides = _near_sides(ends, radius)

    # How far each place lies along each ray, and how far to its left.
    xy = np.concatenate([places, sides.reshape(-1, n)]).view(np.float64).reshape(-1, 2)
    along = (xy[: points * n] @ _as_columns(directions)).reshape(points, n * len(directions))
    left = (xy @ _as_columns(1j * directions)).reshape(-1, along.shape[1])

    to_circles = along - np.sqrt(reach_squared - left[:points] ** 2)
    first, second = left[points::2], left[points + 1 :: 2]
    cross = (sides[:, 0].conj() * sides[:, 1]).imag.repeat(len(directions), axis=1)
    to_sides = np.where(first * second <= 0, cross / (second - first), np.inf)
    distances = np.concatenate([np.full((1, along.shape[1]), np.inf), to_circles, to_sides])
    distances = np.where(distances >= 0, distances, np.inf).reshape(len(distances), n, -1)
    return np.minimum.reduce(distances), shape_numbers[distances.argmin(axis=0)]


def _near_sides(ends: Points, radius: float) -> Points:
    """[walls, 2, n], moved towards the origin. A wall that it touches becomes NaN in `ends`."""
    if not radius:
        return ends
    start = ends[:, :1]
    span = ends[:, 1:] - start
    length = np.abs(span)
    origin = -start / span  # in the wall's own frame, where the wall runs from 0 to 1
    nearest = np.minimum(np.maximum(origin.real, 0), 1)
    np.copyto(ends, np.nan, where=np.abs(origin - nearest) * length <= radius)
    moved: Points = ends + 1j * span * (np.copysign(radius, origin.imag) / length)
    return moved


def _as_columns(points: Points) -> Array:
    return points.view(np.float64).reshape(-1, 2).T


@lru_cache(maxsize=256)
def _layout(radii: tuple[float, ...], points: int, radius: float) -> tuple[Array, NDArray[np.intp]]:
    """[points, 1] of squared radii with the ray's. And the shape of no hit, each point and side."""
    reach = np.pad(np.array(radii, np.float64), (0, points - len(radii))) + radius
    walls = 1 + len(radii) + np.arange((points - len(radii)) // 2)
    return reach[:, None] ** 2, np.concatenate([np.arange(1 + len(radii)), walls.repeat(2), walls])
