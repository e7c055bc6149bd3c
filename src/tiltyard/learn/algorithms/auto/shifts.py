"""Random shifts of a camera's image, as in DrQ (Kostrikov et al., 2020).

Without them the critic learns each image of the replay buffer by heart.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tiltyard.core.specs import ObservationSpec

_PIXELS = 4  # each way
_SMALLEST_CAMERA = 36  # a smaller image is usually a board, on which one cell matters


def is_camera(sensor: ObservationSpec) -> bool:
    is_image = len(sensor.shape) == 3 and min(sensor.shape[1:]) >= _SMALLEST_CAMERA
    return is_image and "grid" not in sensor.name.lower()


def shifted(images: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Each of [..., C, H, W] by its own amount. The pixels at its edge fill the gap."""
    flat = images.reshape(-1, *images.shape[-3:])
    padded = np.pad(flat, [(0, 0), (0, 0), (_PIXELS, _PIXELS), (_PIXELS, _PIXELS)], mode="edge")
    windows = sliding_window_view(padded, flat.shape[2:], (2, 3))
    top, left = rng.integers(2 * _PIXELS + 1, size=(2, len(flat)))
    return windows[np.arange(len(flat)), :, top, left].reshape(images.shape)
