"""Where things are in an image: the spatial softmax of Levine et al. (2016).

A dense layer must learn each place of an object by itself. From coordinates, a few examples show
how the object lies to another one anywhere.
"""

import equinox as eqx
import jax
import numpy as np
from jax import Array

from tiltyard.core.steps import Floats
from tiltyard.nets.graph import Graph
from tiltyard.nets.layers import Linear

SHARPNESS = 20.0  # so that a small object outweighs the background from the start
_REACH = 5.0  # the coordinates of the edges. It makes keypoints learn faster than the dense layer
_GAIN = 2.0


class Keypoints(eqx.Module):
    """For each channel of a feature map, the place of its largest values. Then a linear layer."""

    layer: Linear
    sides: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self, rng: np.random.Generator, channels: int, sides: tuple[int, ...], width: int
    ) -> None:
        self.layer, self.sides = Linear.he(rng, 2 * channels, width, _GAIN), sides

    @property
    def coordinates(self) -> Floats:
        """[places, 2], row by row."""
        axes = [np.linspace(-_REACH, _REACH, side, dtype=np.float32) for side in self.sides]
        return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)

    def __call__(self, maps: Array) -> Array:
        """From [n, H, W, C]."""
        n, _, _, channels = maps.shape
        shares = jax.nn.softmax(SHARPNESS * maps.reshape(n, -1, channels), axis=1)
        return self.layer((shares.transpose(0, 2, 1) @ self.coordinates).reshape(n, -1))

    def onnx(self, graph: Graph, maps: str) -> str:
        """One channel at a time. Barracuda may reorder the axes of a tensor of a higher rank."""
        places, channels = len(self.coordinates), len(self.layer.weight) // 2
        flat = graph.op("Mul", graph.reshape(maps, channels * places), graph.scalar(SHARPNESS))
        mean_place = Linear(*jax.device_put((self.coordinates, np.zeros(2, np.float32))))
        points = []
        for start in range(0, channels * places, places):
            logits = graph.op("Slice", flat, axes=[1], starts=[start], ends=[start + places])
            points.append(mean_place.onnx(graph, graph.op("Softmax", logits, axis=1)))
        return self.layer.onnx(graph, graph.op("Concat", *points, axis=1))
