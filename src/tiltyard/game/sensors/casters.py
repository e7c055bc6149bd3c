"""Two ways to cast the rays of a `RaySensor`: against NumPy arrays, and in a pymunk space."""

import importlib
from collections.abc import Callable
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
        self._radii = np.zeros(0)  # of each circle
        self._circle_tags: list[Any] = []
        self._wall_tags: list[Any] = []

    def add_circles(self, centres: Array, radius: float, tag: Any = None) -> None:
        """Add n circles. `centres` is a NumPy array of [n, 2]."""
        self._centres.append(_checked("centres", centres, (2,)))
        self._radii = np.append(self._radii, [radius] * len(centres))
        self._circle_tags += [tag] * len(centres)

    def add_walls(self, ends: Array, tag: Any = None) -> None:
        """Add n walls. `ends` is a NumPy array of [n, 2, 2]: the two ends of each wall."""
        self._ends.append(_checked("ends", ends, (2, 2)))
        self._wall_tags += [tag] * len(ends)

    @np.errstate(invalid="ignore", divide="ignore")  # a miss passes through as NaN
    def __call__(
        self, position: Any, directions: Array, length: float, radius: float
    ) -> tuple[Array, list[Any]]:
        # Points are complex numbers, so that one product turns them into each ray's own frame:
        # the real part is along the ray, and the imaginary part is beside it.
        origin = complex(*position)
        turn = _points([directions]).conj()[:, None]
        entries = [np.full((len(turn), 1), np.inf)]  # where each ray enters each shape
        tags = [None]
        if self._centres:
            entries.append(_circles(turn * (_points(self._centres) - origin), self._radii + radius))
            tags += self._circle_tags
        if self._ends:
            entries.append(_walls(_points(self._ends) - origin, radius, turn))
            tags += self._wall_tags
        distances = np.concatenate(entries, axis=1)
        distances = np.where((distances >= 0) & (distances <= length), distances, np.inf)
        return distances.min(axis=1), [tags[shape] for shape in distances.argmin(axis=1).tolist()]


def _checked(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    if not isinstance(array, np.ndarray) or array.shape[1:] != shape:
        raise AgentError(f"Shapes2D: {name} must be a NumPy array of shape {['n', *shape]}.")
    return array


def _points(arrays: list[Array]) -> Points:
    return np.ascontiguousarray(np.concatenate(arrays), np.float64).view(np.complex128)[..., 0]


def _circles(centres: Points, radius: Array | float) -> Array:
    """Where each ray enters each circle, whose centre is given in that ray's frame."""
    entry: Array = centres.real - np.sqrt(radius**2 - centres.imag**2)
    return entry


def _walls(ends: Points, radius: float, turn: Points) -> Array:
    """[rays, walls]. A thick ray meets a wall where a thin one meets it grown by the radius."""
    start, span = ends[:, 0], ends[:, 1] - ends[:, 0]
    origin = -start / span  # in the wall's own frame, where the wall runs from 0 to 1
    near_side = start + 1j * np.sign(origin.imag) * radius * span / np.abs(span)
    first, across = turn * near_side, turn * span
    place = -first.imag / across.imag
    entry: Array = np.where((place >= 0) & (place <= 1), first.real + place * across.real, np.nan)
    if not radius:
        return entry
    caps = _circles(turn[:, :, None] * ends, radius)
    touching = np.abs((origin - origin.real.clip(0, 1)) * span) <= radius
    return np.where(touching, np.nan, np.fmin(entry, np.fmin(caps[..., 0], caps[..., 1])))


class PymunkCaster:
    """Casts rays in a `pymunk.Space`. Pass it as `cast`.

    A shape's tag is its attribute `tag`, unless `tag_of` says otherwise. Rays pass through the
    shapes of the body `ignore`, through sensor shapes, and through what they start inside of.
    """

    def __init__(
        self, space: Any, *, ignore: Any = None, tag_of: Callable[[Any], Any] | None = None
    ) -> None:
        self._space, self._ignore = space, ignore
        self._tag_of = tag_of or (lambda shape: getattr(shape, "tag", None))
        self._pymunk = importlib.import_module("pymunk")

    def __call__(
        self, position: Any, directions: Array, length: float, radius: float
    ) -> tuple[list[float], list[Any]]:
        x, y = map(float, position)
        distances, tags = [], []
        for dx, dy in (directions * length).tolist():
            hits = [
                hit
                for hit in self._hits((x, y), (x + dx, y + dy), radius)
                if hit.alpha > 0 and hit.shape.body is not self._ignore and not hit.shape.sensor
            ]
            first = min(hits, key=lambda hit: hit.alpha, default=None)
            distances.append(np.inf if first is None else first.alpha * length)
            tags.append(None if first is None else self._tag_of(first.shape))
        return distances, tags

    def _hits(self, start: tuple[float, float], end: tuple[float, float], radius: float) -> Any:
        everything = self._pymunk.ShapeFilter()
        if not radius:
            return self._space.segment_query(start, end, 0, everything)
        # The space's own query picks its candidates as if the ray were thin, and so misses some.
        box = self._pymunk.BB.newForCircle
        nearby = self._space.bb_query(box(start, radius).merge(box(end, radius)), everything)
        return filter(None, (shape.segment_query(start, end, radius) for shape in nearby))
