"""A small canvas on which the built-in games draw themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Picture = NDArray[np.uint8]  # [height, width, 3]
Point = Sequence[float] | NDArray[Any]
Colour = tuple[int, int, int]

NIGHT, FLOOR, WHITE = (24, 28, 38), (58, 66, 84), (240, 240, 240)
BLUE, GREEN, RED, GOLD = (80, 150, 255), (70, 200, 110), (235, 80, 80), (245, 200, 60)

_PIXELS, _OVERSAMPLING = 256, 2


class Canvas:
    """A square that shows `reach` units each way from `centre`, with +y up."""

    def __init__(self, reach: float, centre: Point = (0, 0)) -> None:
        size = _PIXELS * _OVERSAMPLING
        self._image = Image.new("RGB", (size, size), NIGHT)
        self._pen = ImageDraw.Draw(self._image)
        self._scale = size / (2 * reach)
        self._left, self._top = centre[0] - reach, centre[1] + reach

    def circle(self, at: Point, radius: float, colour: Colour) -> None:
        self._pen.circle(self._pixel(at), radius * self._scale, colour)

    def box(self, at: Point, width: float, height: float, colour: Colour) -> None:
        x, y = self._pixel(at)
        dx, dy = width * self._scale / 2, height * self._scale / 2
        self._pen.rectangle((x - dx, y - dy, x + dx, y + dy), colour)

    def line(self, start: Point, end: Point, colour: Colour, pixels: int = 2) -> None:
        self._pen.line([self._pixel(start), self._pixel(end)], colour, pixels * _OVERSAMPLING)

    def text(self, at: Point, words: str, colour: Colour = WHITE, pixels: int = 15) -> None:
        size = pixels * _OVERSAMPLING
        self._pen.text(self._pixel(at), words, colour, anchor="mm", font_size=size)

    def picture(self) -> Picture:
        return np.asarray(self._image.reduce(_OVERSAMPLING))

    def _pixel(self, at: Point) -> tuple[float, float]:
        return float(at[0] - self._left) * self._scale, float(self._top - at[1]) * self._scale
