"""The trunk that actors, critics and reward models share the form of."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.config.behavior import NetworkSettings
from tiltyard.core.specs import ObservationSpec
from tiltyard.nets.encoder import Encoded, Encoder
from tiltyard.nets.graph import Graph
from tiltyard.nets.layers import (
    Linear,
    SwishStack,
    layer_norm,
    layer_norm_onnx,
    parameter,
    swish_onnx,
)
from tiltyard.nets.memory import LSTM, Memory, recall
from tiltyard.nets.normalizer import Scalings


class HyperLayer(eqx.Module):
    """A Swish layer whose weights another network makes from the goal."""

    stack: SwishStack
    weights: Linear
    bias: Array

    def __init__(self, rng: np.random.Generator, goal: int, inputs: int, width: int) -> None:
        self.stack = SwishStack(rng, goal, width, 2)
        self.weights = Linear.uniform(rng, width, inputs * width, (width * inputs) ** -0.5)
        self.bias = parameter(np.zeros(width))

    def __call__(self, x: Array, goal: Array) -> Array:
        weights = self.weights(layer_norm(self.stack(goal))).reshape(*x.shape, -1)
        return jax.nn.swish((x[:, :, None] * weights).sum(1) + self.bias)

    def onnx(self, graph: Graph, x: str, goal: str) -> str:
        width, inputs = len(self.bias), len(self.weights.bias) // len(self.bias)
        weights = self.weights.onnx(graph, layer_norm_onnx(graph, self.stack.onnx(graph, goal)))
        y = graph.op("MatMul", graph.reshape(x, 1, inputs), graph.reshape(weights, inputs, width))
        return swish_onnx(graph, graph.op("Add", graph.reshape(y, width), graph.weight(self.bias)))


class Body(eqx.Module):
    """Encoder, dense layers and memory. A critic or a discriminator may add `extra` inputs."""

    encoder: Encoder
    stack: SwishStack
    hyper: HyperLayer | None  # in place of the last dense layer
    lstm: LSTM | None
    width: int = eqx.field(static=True)

    def __init__(
        self,
        rng: np.random.Generator,
        sensors: Sequence[ObservationSpec],
        settings: NetworkSettings,
        extra: int = 0,
    ) -> None:
        self.encoder = encoder = Encoder(rng, sensors, settings)
        inputs, units = encoder.width + extra, settings.hidden_units
        hyper = bool(encoder.goals) and settings.goal_conditioning_type == "hyper"
        depth = max(settings.num_layers, 1) - hyper
        self.stack = SwishStack(rng, inputs, units, depth)
        last = units if depth else inputs
        self.hyper = HyperLayer(rng, encoder.goal_width, last, units) if hyper else None
        self.lstm = LSTM(rng, units, settings.memory_size) if settings.memory else None
        self.width = settings.output_width

    def __call__(
        self,
        obs: Sequence[Array],
        scalings: Scalings,
        memory: Memory | None = None,
        extra: Array | None = None,
    ) -> tuple[Array, Array]:
        """The features of each row, and the memory after it."""
        return self.from_encoded(self.encoder(obs, scalings), memory, extra)

    def from_encoded(
        self, encoded: Encoded, memory: Memory | None, extra: Array | None
    ) -> tuple[Array, Array]:
        x = encoded.features if extra is None else jnp.hstack([encoded.features, extra])
        x = self.stack(x)
        if self.hyper:
            x = self.hyper(x, jnp.concatenate(encoded.goals, axis=1))
        return recall(self.lstm, x, memory)

    def onnx(self, graph: Graph, obs: Sequence[str], scalings: Scalings) -> tuple[str, str | None]:
        x, goals = self.encoder.onnx(graph, obs, scalings)
        x = self.stack.onnx(graph, x)
        if self.hyper:
            x = self.hyper.onnx(graph, x, graph.op("Concat", *goals, axis=1))
        return self.lstm.onnx(graph, x, "recurrent_in") if self.lstm else (x, None)
