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
ABSENT_BELOW = 0.01  # of an entity's sum of squares: games pad a buffer with zeros
_NO_PRIOR = 1e-18  # samples
_LEAST_STD, _LEAST_SHARE = 1e-9, 1e-6  # of the mean, below which a deviation is only rounding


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

    They start as if `prior` samples of variance 1 had been seen. ML-Agents has one.
    """

    steps: NDArray[np.float64]  # []
    mean: NDArray[np.float64]
    squares: NDArray[np.float64]  # the sum of squared deviations

    @classmethod
    def initial(cls, size: int, prior: float = 1) -> Self:
        return cls(np.full((), prior, float), np.zeros(size), np.full(size, prior, float))

    def including(self, rows: NDArray[Any]) -> Self:
        """Welford's update, for many rows at once."""
        steps = np.asarray(self.steps + len(rows))
        deviation = rows - self.mean
        total = deviation.sum(axis=0)
        squares = np.einsum("ij,ij->j", deviation, deviation) - total**2 / steps
        return type(self)(steps, self.mean + total / steps, self.squares + squares)

    @property
    def scaling(self) -> Scaling:
        std = np.sqrt(np.maximum(self.squares, 0) / self.steps)
        std = np.maximum(std, _LEAST_STD + _LEAST_SHARE * np.abs(self.mean))
        return Scaling(self.mean.astype(np.float32), std.astype(np.float32))


class EntityMoments(Moments):
    """Of each feature, over the entities present. They are only divided, so padding stays zero."""

    def including(self, rows: NDArray[Any]) -> Self:
        return super().including(rows[(rows**2).sum(2) >= ABSENT_BELOW])

    @property
    def scaling(self) -> Scaling:
        size = np.sqrt(np.maximum(self.squares, 0) / self.steps + self.mean**2).astype(np.float32)
        return Scaling(np.zeros_like(size), np.where(size > _LEAST_STD, size, np.float32(1)))


Normalizers = tuple[Moments | None, ...]  # one for each sensor


def normalizers(
    sensors: Sequence[ObservationSpec], wanted: bool, any_scale: bool = False
) -> Normalizers:
    """For vectors. With `any_scale` also for entities, and with no prior to hide small values."""
    kinds = {1: Moments, 2: EntityMoments} if any_scale else {1: Moments}
    return tuple(
        kinds[len(sensor.shape)].initial(sensor.shape[-1], _NO_PRIOR if any_scale else 1)
        if wanted and sensor.size and len(sensor.shape) in kinds
        else None
        for sensor in sensors
    )


def including(moments: Normalizers, obs: Observations, rows: Any) -> Normalizers:
    pairs = zip(moments, obs, strict=True)
    return tuple(m and m.including(np.asarray(column)[rows]) for m, column in pairs)


def scalings(moments: Normalizers) -> Scalings:
    return tuple(m and m.scaling for m in moments)
