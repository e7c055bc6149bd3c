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
_LEAST_STD = 1e-9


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

    Those that ML-Agents began also hold a made-up sample at 0, which stays in them.
    """

    steps: NDArray[np.float64]  # []
    mean: NDArray[np.float64]
    squares: NDArray[np.float64]  # the sum of squared deviations

    @classmethod
    def initial(cls, size: int) -> Self:
        return cls(np.zeros(()), np.zeros(size), np.zeros(size))

    def including(self, rows: NDArray[Any]) -> Self:
        """The update of Chan et al., which loses no digits however far the rows are from 0."""
        if not len(rows):
            return self
        steps, mean = np.asarray(self.steps + len(rows)), rows.mean(axis=0, dtype=np.float64)
        deviation, shift, share = rows - mean, mean - self.mean, len(rows) / steps
        squares = np.einsum("ij,ij->j", deviation, deviation) + shift**2 * self.steps * share
        return type(self)(steps, self.mean + shift * share, self.squares + squares)

    @property
    def variance(self) -> NDArray[np.float64]:
        variance: NDArray[np.float64] = np.maximum(self.squares, 0) / np.maximum(self.steps, 1)
        return variance

    @property
    def resolution(self) -> float:
        """The share of the mean below which a deviation is only rounding."""
        return 2.0**-24

    @property
    def scaling(self) -> Scaling:
        # A value that has never varied is only centred, or its least change would count in full.
        std = np.where(self.squares == 0, 1, np.sqrt(self.variance))
        std = np.maximum(std, _LEAST_STD + self.resolution * np.abs(self.mean))
        return Scaling(self.mean.astype(np.float32), std.astype(np.float32))


class AutoMoments(Moments):
    """Of a vector, for `auto`, whose stored policies depend on this resolution."""

    @property
    def resolution(self) -> float:
        return 1e-6


class EntityMoments(Moments):
    """Of each feature, over the entities present. They are only divided, so padding stays zero."""

    def including(self, rows: NDArray[Any]) -> Self:
        return super().including(rows[(rows**2).sum(2) >= ABSENT_BELOW])

    @property
    def scaling(self) -> Scaling:
        size = np.sqrt(self.variance + self.mean**2).astype(np.float32)
        return Scaling(np.zeros_like(size), np.where(size > _LEAST_STD, size, np.float32(1)))


Normalizers = tuple[Moments | None, ...]  # one for each sensor


def normalizers(
    sensors: Sequence[ObservationSpec], wanted: bool, auto: bool = False
) -> Normalizers:
    """For vectors. With `auto` also for entities."""
    kinds = {1: AutoMoments, 2: EntityMoments} if auto else {1: Moments}
    return tuple(
        kinds[len(sensor.shape)].initial(sensor.shape[-1])
        if wanted and sensor.size and len(sensor.shape) in kinds
        else None
        for sensor in sensors
    )


def including(moments: Normalizers, obs: Observations, rows: Any) -> Normalizers:
    pairs = zip(moments, obs, strict=True)
    return tuple(m and m.including(np.asarray(column)[rows]) for m, column in pairs)


def scalings(moments: Normalizers) -> Scalings:
    return tuple(m and m.scaling for m in moments)
