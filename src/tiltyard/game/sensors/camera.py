"""`CameraSensor`, which observes a picture that the game draws."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from tiltyard.game.sensors.base import Sensor, SensorError


class CameraSensor(Sensor):
    """Observes the picture that `render()` returns, resized to (3 or 1, height, width).

    The picture is a pygame Surface, or an array of (height, width) or (height, width, 1, 3 or 4)
    with the top row first. It holds uint8, or floats from 0 to 1. Without `png`, floats are sent.
    """

    def __init__(
        self,
        render: Callable[[], Any],
        *,
        width: int = 84,
        height: int = 84,
        grey: bool = False,
        png: bool = True,
        goal: bool = False,
        name: str = "CameraSensor",
    ) -> None:
        super().__init__(name, (1 if grey else 3, height, width), goal=goal, png=png)
        self._render = render

    def observe(self) -> ArrayLike:
        channels, height, width = self.shape
        rgb = self._rgb(self._render())
        if rgb.shape[:2] != (height, width):
            rgb = np.asarray(Image.fromarray(rgb).resize((width, height), Image.Resampling.BOX))
        planes = rgb.transpose(2, 0, 1)
        if channels == 1:
            planes = planes.mean(axis=0, keepdims=True).round().astype(np.uint8)
        return planes if self.png else planes / np.float32(255)

    def _rgb(self, picture: Any) -> NDArray[np.uint8]:
        if hasattr(picture, "get_size"):
            data = importlib.import_module("pygame.image").tobytes(picture, "RGB")
            return np.frombuffer(data, np.uint8).reshape(*picture.get_size()[::-1], 3)
        pixels = np.asarray(picture)
        if pixels.ndim == 2:
            pixels = pixels[..., None]
        if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
            raise SensorError(
                f"sensor '{self.name}' was given a picture of shape {pixels.shape}. "
                "Return a pygame Surface, or an array of (height, width, 3)."
            )
        if pixels.dtype != np.uint8:
            if not ((pixels >= 0) & (pixels <= 1)).all():
                raise SensorError(
                    f"sensor '{self.name}' was given {pixels.dtype} from {pixels.min()} to "
                    f"{pixels.max()}. Return uint8, or floats from 0 to 1."
                )
            pixels = np.rint(pixels * 255.0).astype(np.uint8)
        return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3]
