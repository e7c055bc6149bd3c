"""Dense layers. Weights are drawn by NumPy, so that building a network compiles nothing."""

from itertools import pairwise
from typing import Self

import equinox as eqx
import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from tiltyard.nets.graph import Graph


class Linear(eqx.Module):
    weight: Array  # [inputs, outputs]
    bias: Array

    @classmethod
    def he(cls, rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1.0) -> Self:
        return cls._unbiased(rng.normal(0, gain / inputs**0.5, (inputs, outputs)))

    @classmethod
    def xavier(cls, rng: np.random.Generator, inputs: int, outputs: int) -> Self:
        bound = (6 / (inputs + outputs)) ** 0.5
        return cls._unbiased(rng.uniform(-bound, bound, (inputs, outputs)))

    @classmethod
    def _unbiased(cls, weight: NDArray[np.float64]) -> Self:
        return cls(parameter(weight), parameter(np.zeros(weight.shape[1])))

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + self.bias

    def onnx(self, graph: Graph, x: str) -> str:
        weight, bias = graph.weight(np.asarray(self.weight).T), graph.weight(self.bias)
        return graph.op("Gemm", x, weight, bias, alpha=1.0, beta=1.0, transB=1)


class SwishStack(eqx.Module):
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
            x = layer.onnx(graph, x)
            x = graph.op("Mul", x, graph.op("Sigmoid", x))
        return x


def parameter(value: NDArray[np.float64]) -> Array:
    array: Array = jax.device_put(value.astype(np.float32))
    return array
