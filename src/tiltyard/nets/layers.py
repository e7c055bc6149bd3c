"""Dense layers. Weights are drawn by NumPy, so that building a network compiles nothing."""

from itertools import pairwise
from typing import Self

import equinox as eqx
import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from tiltyard.core import limits
from tiltyard.core.errors import ConfigError
from tiltyard.nets.graph import Graph

NORM_EPSILON = 1e-5


class Linear(eqx.Module):
    """A dense layer. Its class methods are the ways to draw its first weights."""

    weight: Array  # [inputs, outputs]
    bias: Array

    @classmethod
    def he(cls, rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1.0) -> Self:
        return cls.normal(rng, inputs, outputs, gain / inputs**0.5)

    @classmethod
    def small(cls, rng: np.random.Generator, inputs: int, outputs: int) -> Self:
        """For attention, which learns without a warm-up only if it starts this small."""
        return cls.normal(rng, inputs, outputs, (0.125 / outputs) ** 0.5)

    @classmethod
    def xavier(cls, rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1.0) -> Self:
        return cls.uniform(rng, inputs, outputs, gain * (6 / (inputs + outputs)) ** 0.5)

    @classmethod
    def normal(cls, rng: np.random.Generator, inputs: int, outputs: int, std: float) -> Self:
        weight = rng.normal(0, std, _shape(inputs, outputs))
        return cls(parameter(weight), parameter(np.zeros(outputs)))

    @classmethod
    def uniform(cls, rng: np.random.Generator, inputs: int, outputs: int, bound: float) -> Self:
        weight = rng.uniform(-bound, bound, _shape(inputs, outputs))
        return cls(parameter(weight), parameter(np.zeros(outputs)))

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + self.bias

    def onnx(self, graph: Graph, x: str) -> str:
        weight, bias = graph.weight(np.asarray(self.weight).T), graph.weight(self.bias)
        return graph.op("Gemm", x, weight, bias, alpha=1.0, beta=1.0, transB=1)

    def onnx_each(self, graph: Graph, x: str) -> str:
        """For [batch, entities, inputs], which Gemm does not take."""
        product = graph.op("MatMul", x, graph.weight(self.weight))
        return graph.op("Add", graph.weight(self.bias), product)


class SwishStack(eqx.Module):
    """Dense layers, each followed by Swish."""

    layers: tuple[Linear, ...]

    def __init__(self, rng: np.random.Generator, inputs: int, width: int, depth: int) -> None:
        sizes = [inputs, *[width] * depth]
        self.layers = tuple(Linear.he(rng, *pair) for pair in pairwise(sizes))

    def __call__(self, x: Array) -> Array:
        for layer in self.layers:
            x = jax.nn.swish(layer(x))
        return x

    def onnx(self, graph: Graph, x: str) -> str:
        for layer in self.layers:
            x = swish_onnx(graph, layer.onnx(graph, x))
        return x


def _shape(inputs: int, outputs: int) -> tuple[int, int]:
    if inputs * outputs > limits.LAYER_WEIGHTS:
        raise ConfigError(
            f"a layer would have {inputs:,} x {outputs:,} weights, and the limit is "
            f"{limits.LAYER_WEIGHTS:,}. Use smaller observations, or fewer hidden_units"
        )
    return inputs, outputs


def swish_onnx(graph: Graph, x: str) -> str:
    return graph.op("Mul", x, graph.op("Sigmoid", x))


def layer_norm(x: Array) -> Array:
    """Over the last axis, with no weights."""
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + NORM_EPSILON)


def layer_norm_onnx(graph: Graph, x: str) -> str:
    centred = graph.op("Sub", x, graph.op("ReduceMean", x, axes=[-1], keepdims=1))
    squares = graph.op("Pow", centred, graph.weight(2))
    variance = graph.op("ReduceMean", squares, axes=[-1], keepdims=1)
    std = graph.op("Sqrt", graph.op("Add", variance, graph.scalar(NORM_EPSILON)))
    return graph.op("Div", centred, std)


def parameter(value: NDArray[np.float64]) -> Array:
    array: Array = jax.device_put(value.astype(np.float32))
    return array
