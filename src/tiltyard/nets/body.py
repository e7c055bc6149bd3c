"""The encoder that actors and critics share the form of: observations in, features out."""

from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.config.behavior import NetworkSettings
from tiltyard.core.specs import ObservationSpec
from tiltyard.nets.graph import Graph
from tiltyard.nets.layers import SwishStack
from tiltyard.nets.normalizer import Scalings


class Body(eqx.Module):
    stack: SwishStack
    width: int = eqx.field(static=True)
    used: tuple[int, ...] = eqx.field(static=True)  # games do send sensors of size 0

    def __init__(
        self,
        rng: np.random.Generator,
        sensors: Sequence[ObservationSpec],
        settings: NetworkSettings,
    ) -> None:
        self.used = tuple(i for i, sensor in enumerate(sensors) if sensor.shape[0])
        self.width = settings.hidden_units
        inputs = sum(sensor.shape[0] for sensor in sensors)
        self.stack = SwishStack(rng, inputs, self.width, max(settings.num_layers, 1))

    def __call__(self, obs: Sequence[Array], scalings: Scalings) -> Array:
        parts = [scale(obs[i]) if (scale := scalings[i]) else obs[i] for i in self.used]
        return self.stack(jnp.concatenate(parts, axis=-1))

    def onnx(self, graph: Graph, obs: Sequence[str], scalings: Scalings) -> str:
        parts = [s.onnx(graph, obs[i]) if (s := scalings[i]) else obs[i] for i in self.used]
        return self.stack.onnx(graph, graph.op("Concat", *parts, axis=1))
