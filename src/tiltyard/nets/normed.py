"""The networks of `auto`, whose layer norms let them learn from one step many times."""

from collections.abc import Sequence
from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.config.behavior import NetworkSettings
from tiltyard.core.specs import ObservationSpec
from tiltyard.nets.encoder import Encoder
from tiltyard.nets.graph import Graph
from tiltyard.nets.layers import Linear, layer_norm, layer_norm_onnx, parameter
from tiltyard.nets.memory import LSTM, Memory
from tiltyard.nets.normalizer import Scalings

_BIAS = 0.5  # without one, a layer norm could not tell x from 2x


class NormedStack(eqx.Module):
    """Dense layers, each followed by a layer norm and ReLU, or the square of that.

    A square is a sum of products of its inputs, so a unit can see that several come together.
    """

    layers: tuple[Linear, ...]
    square: Array  # [] 1 or 0. It is not learned, but is stored with the weights that rely on it

    def __init__(self, rng: np.random.Generator, inputs: int, width: int, depth: int) -> None:
        self.square = parameter(np.zeros(()))
        self.layers = tuple(
            Linear(Linear.he(rng, *pair).weight, parameter(rng.normal(0, _BIAS, width)))
            for pair in pairwise([inputs, *[width] * max(depth, 1)])
        )

    def __call__(self, x: Array) -> Array:
        for layer in self.layers:
            x = jax.nn.relu(layer_norm(layer(x)))
            x = jnp.where(self.square > 0, x * x, x)
        return x

    def onnx(self, graph: Graph, x: str) -> str:
        for layer in self.layers:
            x = graph.op("Relu", layer_norm_onnx(graph, layer.onnx(graph, x)))
            if self.square > 0:
                x = graph.op("Mul", x, x)
        return x


class NormedBody(eqx.Module):
    """An encoder and memory, which the critics share and train, and then the actor's `stack`.

    So an image is encoded once for all networks, and the memory that was stored with a step is the
    critics' too. The LSTM stands beside the present observation, and need not carry it.
    """

    encoder: Encoder
    before_lstm: NormedStack | None
    lstm: LSTM | None
    stack: NormedStack
    encoded_width: int = eqx.field(static=True)
    width: int = eqx.field(static=True)

    def __init__(
        self,
        rng: np.random.Generator,
        sensors: Sequence[ObservationSpec],
        settings: NetworkSettings,
    ) -> None:
        self.encoder = Encoder(rng, sensors, settings, normed=True)
        self.width, size = settings.hidden_units, settings.memory_size
        self.before_lstm = NormedStack(rng, self.encoder.width, self.width, 1) if size else None
        self.lstm = LSTM(rng, self.width, size) if size else None
        self.encoded_width = self.encoder.width + size // 2
        self.stack = NormedStack(rng, self.encoded_width, self.width, settings.num_layers)

    def __call__(
        self, obs: Sequence[Array], scalings: Scalings, memory: Memory | None = None
    ) -> tuple[Array, Array]:
        features, after = self.encode(obs, scalings, memory)
        return self.stack(features), after

    def encode(
        self, obs: Sequence[Array], scalings: Scalings, memory: Memory | None = None
    ) -> tuple[Array, Array]:
        x = self.encoder(obs, scalings).features
        if not (self.lstm and self.before_lstm):
            return x, x[:, :0]
        assert memory is not None
        recalled, after = self.lstm(self.before_lstm(x), memory)
        return jnp.hstack([x, recalled]), after

    def onnx(self, graph: Graph, obs: Sequence[str], scalings: Scalings) -> tuple[str, str | None]:
        x, after = self.encoder.onnx(graph, obs, scalings)[0], None
        if self.lstm and self.before_lstm:
            recalled, after = self.lstm.onnx(graph, self.before_lstm.onnx(graph, x), "recurrent_in")
            x = graph.op("Concat", x, recalled, axis=1)
        return self.stack.onnx(graph, x), after
