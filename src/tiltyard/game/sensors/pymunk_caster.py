"""Casting the rays of a `RaySensor` in a pymunk space."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tiltyard.game.sensors.shapes import Array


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
