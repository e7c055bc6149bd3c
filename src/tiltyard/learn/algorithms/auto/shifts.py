"""Random shifts of a camera's image, as in DrQ (Kostrikov et al., 2020).

Without them the critic learns each image of the replay buffer by heart.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tiltyard.core.specs import ObservationSpec
from tiltyard.core.steps import Ints
from tiltyard.learn.jit import compiled

_PIXELS = 4  # each way
_MARGINS = [(0, 0), (0, 0), (_PIXELS, _PIXELS), (_PIXELS, _PIXELS)]
_SMALLEST_CAMERA = 36  # a smaller image is usually a board, on which one cell matters


def is_camera(sensor: ObservationSpec) -> bool:
    is_image = len(sensor.shape) == 3 and min(sensor.shape[1:]) >= _SMALLEST_CAMERA
    return is_image and "grid" not in sensor.name.lower()


def shifted(images: Any, rng: np.random.Generator) -> Any:
    """Each of [..., C, H, W] by its own amount. The pixels at its edge fill the gap."""
    corners = rng.integers(2 * _PIXELS + 1, size=(2, math.prod(images.shape[:-3])))
    shift = _on_device if isinstance(images, jax.Array) else _on_host
    return shift(images, corners)


def _on_host(images: NDArray[Any], corners: Ints) -> NDArray[Any]:
    flat, (top, left) = images.reshape(-1, *images.shape[-3:]), corners
    windows = sliding_window_view(np.pad(flat, _MARGINS, mode="edge"), flat.shape[2:], (2, 3))
    return windows[np.arange(len(flat)), :, top, left].reshape(images.shape)


@compiled
def _on_device(images: jax.Array, corners: jax.Array) -> jax.Array:
    """For images of a replay buffer that is kept on a GPU."""

    def window(padded: jax.Array, corner: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(padded, (0, *corner), images.shape[-3:])

    padded = jnp.pad(images.reshape(-1, *images.shape[-3:]), _MARGINS, mode="edge")
    return jax.vmap(window)(padded, corners.T).reshape(images.shape)
