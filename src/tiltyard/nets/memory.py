"""The LSTM."""

from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.nets.graph import Graph
from tiltyard.nets.layers import parameter

_GATES = 4  # input, forget, cell and output, in that order
_FORGET_BIAS = 2.0  # ML-Agents has two bias vectors, with 1 in each


class Memory(NamedTuple):
    """How a batch of rows forms sequences: T steps of B sequences, with time as the slower axis.

    A step goes on from the one before it, or where `load` is set from its own `stored` memory.
    Without an LSTM the memory has a size of 0.
    """

    stored: Any  # [T, B, size]
    load: Any  # [T, B]

    @classmethod
    def starting_with(cls, stored: Any) -> Self:
        """Sequences that each load their memory once, at the first step. More axes may lead."""
        load = np.zeros(stored.shape[:-1], bool)
        load[..., 0, :] = True
        return cls(stored, load)


class LSTM(eqx.Module):
    """A memory is the output h, then the cell state c. So the output is half its size."""

    from_input: Array  # [inputs, gates * width]
    from_output: Array  # [width, gates * width]
    bias: Array

    def __init__(self, rng: np.random.Generator, inputs: int, memory_size: int) -> None:
        width = memory_size // 2
        self.from_input, self.from_output = (
            parameter(rng.uniform(-1, 1, (size, _GATES * width)) * (6 / (size + width)) ** 0.5)
            for size in (inputs, width)
        )
        self.bias = parameter(np.repeat([0, _FORGET_BIAS, 0, 0], width))

    def __call__(self, x: Array, memory: Memory) -> tuple[Array, Array]:
        """The output of each row, and the memory after it."""
        width = len(self.from_output)

        def step(state: Array, given: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            drive, stored, load = given
            h, c = jnp.split(jnp.where(load[:, None], stored, state), 2, axis=1)
            i, f, g, o = jnp.split(drive + h @ self.from_output, _GATES, axis=1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            state = jnp.concatenate([jax.nn.sigmoid(o) * jnp.tanh(c), c], axis=1)
            return state, state

        drive = (x @ self.from_input + self.bias).reshape(*memory.load.shape, -1)
        _, states = jax.lax.scan(step, memory.stored[0], (drive, *memory))
        states = states.reshape(len(x), 2 * width)
        return states[:, :width], states

    def onnx(self, graph: Graph, x: str, memory: str) -> tuple[str, str]:
        def in_onnx_order(values: Array) -> Any:
            i, f, g, o = np.split(np.asarray(values).T, _GATES)
            return np.concatenate([i, o, f, g])[None]

        width = len(self.from_output)
        x = graph.transpose(graph.reshape(x, 1, len(self.from_input)), 0, rank=3)
        memory = graph.transpose(memory, 0, rank=3)
        h, c = (
            graph.op("Slice", memory, axes=[2], starts=[s], ends=[s + width]) for s in (0, width)
        )
        bias = np.pad(in_onnx_order(self.bias), [(0, 0), (0, _GATES * width)])
        weights = map(
            graph.weight, [*map(in_onnx_order, (self.from_input, self.from_output)), bias]
        )
        y, h, c = graph.ops("LSTM", 3, x, *weights, "", h, c, hidden_size=width)
        y = graph.transpose(graph.op("Squeeze", y, axes=[1]), 0, rank=3)
        return graph.reshape(y, width), graph.transpose(graph.op("Concat", h, c, axis=2), 0, rank=3)


def recall(lstm: LSTM | None, x: Array, memory: Memory | None) -> tuple[Array, Array]:
    """What `lstm` gives, or `x` and a memory of size 0 for a network that has none."""
    if lstm is None:
        return x, x[:, :0]
    assert memory is not None
    return lstm(x, memory)
