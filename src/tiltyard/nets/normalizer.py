"""Running normalisation of vector observations."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from tiltyard.core.specs import ObservationSpec
from tiltyard.core.steps import Floats, Observations
from tiltyard.nets.graph import Graph

CLIP = 5.0


class Scaling(NamedTuple):
    """What a network applies to one sensor's values."""

    mean: Floats
    std: Floats

    def __call__(self, x: Array) -> Array:
        return jnp.clip((x - self.mean) / self.std, -CLIP, CLIP)

    def onnx(self, graph: Graph, x: str) -> str:
        centred = graph.op("Sub", x, graph.weight(self.mean))
        scaled = graph.op("Div", centred, graph.weight(self.std))
        return graph.op("Clip", scaled, min=-CLIP, max=CLIP)


Scalings = tuple[Scaling | None, ...]  # one for each sensor


class Moments(NamedTuple):
    """One sensor's statistics. They stay in float64 on the host, to last billions of steps.

    They start as if one sample of variance 1 had been seen, so the deviation is never zero.
    """

    steps: NDArray[np.float64]  # []
    mean: NDArray[np.float64]
    squares: NDArray[np.float64]  # the sum of squared deviations

    @classmethod
    def initial(cls, size: int) -> Self:
        return cls(np.ones(()), np.zeros(size), np.ones(size))

    def including(self, rows: NDArray[Any]) -> Self:
        """Welford's update, for many rows at once."""
        steps = np.asarray(self.steps + len(rows))
        deviation = rows - self.mean
        total = deviation.sum(axis=0)
        squares = np.einsum("ij,ij->j", deviation, deviation) - total**2 / steps
        return type(self)(steps, self.mean + total / steps, self.squares + squares)


Normalizers = tuple[Moments | None, ...]  # one for each sensor


def normalizers(sensors: Sequence[ObservationSpec], wanted: bool) -> Normalizers:
    """Images and entities are never normalised."""
    return tuple(
        Moments.initial(sensor.size) if wanted and len(sensor.shape) == 1 and sensor.size else None
        for sensor in sensors
    )


def including(moments: Normalizers, obs: Observations, rows: Any) -> Normalizers:
    return tuple(m and m.including(column[rows]) for m, column in zip(moments, obs, strict=True))


def scalings(moments: Normalizers) -> Scalings:
    return tuple(
        m and Scaling(m.mean.astype(np.float32), np.sqrt(m.squares / m.steps).astype(np.float32))
        for m in moments
    )
