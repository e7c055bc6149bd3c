"""Counting the weights of a network without making them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil

from tiltyard.config.behavior import NetworkSettings
from tiltyard.core import limits
from tiltyard.core.errors import ConfigError

WEIGHT_BYTES = 4
_COPIES_TO_PLAY = 4  # as drawn in float64, as kept, and as read from a file or written to one


class Counter(np.random.Generator):
    """Stands in for the generator that weights are drawn from, and gives one number for each draw.

    So the real constructors do the counting. It raises `refusal` when it has counted past `most`.
    """

    def __init__(self, most: int, refusal: str) -> None:
        super().__init__(np.random.PCG64(0))
        self.weights, self._most, self._refusal = 0, most, refusal

    def normal(self, loc: Any = 0, scale: Any = 1, size: Any = ()) -> Any:
        return self._count(size)

    def uniform(self, low: Any = 0, high: Any = 1, size: Any = ()) -> Any:
        return self._count(size)

    def _count(self, size: int | tuple[int, ...]) -> Any:
        self.weights += size if isinstance(size, int) else math.prod(size)
        if self.weights > self._most:
            raise ConfigError(self._refusal)
        return np.zeros(1)


def count_weights(
    build: Callable[[Counter], object], what: str, file_bytes: int, copies: int, remedy: str
) -> int:
    """Refuses more weights than fit in `file_bytes`, or `copies` times in the free memory."""
    most, reason = file_bytes // WEIGHT_BYTES, "the limit"
    free = psutil.virtual_memory().available
    if free // (copies * WEIGHT_BYTES) < most:
        most = free // (copies * WEIGHT_BYTES)
        reason = f"all that the {free / 1e9:,.1f} GB of free memory have room for"
    refusal = f"{what} would have more than {most:,} weights, which is {reason}. {remedy}"
    counter = Counter(most, refusal)
    build(counter)
    return counter.weights


def count_actor(build: Callable[[Counter], object], network: NetworkSettings) -> int:
    """Refuses one that could not play, or not be exported."""
    remedy = f"Lower {sizes(network)}, or use smaller observations"
    return count_weights(build, "its actor", limits.MODEL_BYTES, _COPIES_TO_PLAY, remedy)


def sizes(network: NetworkSettings) -> str:
    """The settings that decide how large a network is, with their values."""
    named = f"hidden_units ({network.hidden_units}) or num_layers ({network.num_layers})"
    return f"{named} or memory_size ({network.memory_size})" if network.memory else named
