"""Attention over a varying number of entities: a buffer sensor's rows, or a group's members."""

from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.nets.graph import FLOAT, Graph
from tiltyard.nets.layers import Linear, layer_norm, layer_norm_onnx, swish_onnx
from tiltyard.nets.normalizer import ABSENT_BELOW, Scalings

HEADS = 4
_ABSENT_SCORE, _TINY = -1e6, 1e-7


class Attention(eqx.Module):
    """One residual layer of self-attention, then the mean over those present."""

    query: Linear
    key: Linear
    value: Linear
    out: Linear

    def __init__(self, rng: np.random.Generator, width: int) -> None:
        inner = -(-width // HEADS) * HEADS
        self.query, self.key, self.value = (Linear.small(rng, width, inner) for _ in range(3))
        self.out = Linear.small(rng, inner, width)

    def __call__(self, x: Array, present: Array) -> Array:
        """From [n, entities, width] and [n, entities] to [n, width]."""
        n, count, width = x.shape
        x = layer_norm(x)
        q, k, v = (f(x).reshape(n, count, HEADS, -1) for f in (self.query, self.key, self.value))
        scores = jnp.einsum("nqhd,nkhd->nhqk", q, k) / width**0.5
        weights = jax.nn.softmax(jnp.where(present[:, None, None], scores, _ABSENT_SCORE))
        mixed = jnp.einsum("nhqk,nkhd->nqhd", weights, v).reshape(n, count, -1)
        y = layer_norm(self.out(mixed) + x)
        return (y * present[..., None]).sum(1) / (present.sum(1, keepdims=True) + _TINY)

    def onnx(self, graph: Graph, x: str, absent: str, count: int) -> str:
        (inner, width), one = self.out.weight.shape, graph.scalar(1)
        x = layer_norm_onnx(graph, x)
        q, k, v = (
            graph.transpose(graph.reshape(f.onnx_each(graph, x), count, HEADS, inner // HEADS), 1)
            for f in (self.query, self.key, self.value)
        )
        # Subtracting and adding 1 keeps two transposes apart. Barracuda lacks their merged form.
        k = graph.transpose(graph.op("Add", graph.op("Sub", k, one), one), 2)
        hidden = graph.reshape(absent, 1, 1, count)
        scores = graph.op("Mul", graph.op("Sub", one, hidden), graph.op("MatMul", q, k))
        scores = graph.op("Div", scores, graph.scalar(width**0.5))
        scores = graph.op("Add", scores, graph.op("Mul", hidden, graph.scalar(_ABSENT_SCORE)))
        mixed = graph.op("MatMul", graph.op("Softmax", scores, axis=3), v)
        mixed = graph.reshape(graph.transpose(mixed, 1), count, inner)
        y = layer_norm_onnx(graph, graph.op("Add", self.out.onnx_each(graph, mixed), x))
        present = graph.op("Sub", one, absent)
        counted = graph.op("Mul", y, graph.reshape(present, count, 1))
        total = graph.op("ReduceSum", counted, axes=[1], keepdims=0)
        number = graph.op("ReduceSum", present, axes=[1], keepdims=1)
        return graph.op("Div", total, graph.op("Add", number, graph.scalar(_TINY)))


class EntityEncoder(eqx.Module):
    """All buffer sensors of an agent. Each entity is embedded beside its other observations."""

    own: Linear | None
    embeddings: tuple[Linear, ...]
    attention: Attention
    shapes: tuple[tuple[int, ...], ...] = eqx.field(static=True)

    def __init__(
        self, rng: np.random.Generator, shapes: Sequence[tuple[int, ...]], others: int, width: int
    ) -> None:
        self.shapes = tuple(shapes)
        self.own = Linear.small(rng, others, width) if others else None
        beside = width if others else 0
        self.embeddings = tuple(Linear.small(rng, beside + f, width) for _, f in shapes)
        self.attention = Attention(rng, width)

    def dividing_by(self, scalings: Scalings) -> Self:
        """With each buffer's scaling, if any, folded into the weights that read it."""
        layers = tuple(
            Linear(layer.weight.at[-len(s.std) :].divide(s.std[:, None]), layer.bias)
            if s
            else layer
            for layer, s in zip(self.embeddings, scalings, strict=True)
        )
        folded: Self = eqx.tree_at(lambda encoder: encoder.embeddings, self, layers)
        return folded

    def __call__(self, buffers: Sequence[Array], others: Sequence[Array]) -> Array:
        own = jax.nn.swish(self.own(jnp.concatenate(others, axis=1))) if self.own else None
        embedded = []
        for layer, entities in zip(self.embeddings, buffers, strict=True):
            x = entities @ layer.weight[-entities.shape[2] :] + layer.bias
            if own is not None:  # multiplied once, and not for each entity
                x += (own @ layer.weight[: own.shape[1]])[:, None]
            embedded.append(jax.nn.swish(x))
        present = jnp.concatenate([(b**2).sum(2) >= ABSENT_BELOW for b in buffers], axis=1)
        return self.attention(jnp.concatenate(embedded, axis=1), present)

    def onnx(self, graph: Graph, buffers: Sequence[str], others: Sequence[str]) -> str:
        own = None
        if self.own:
            own = swish_onnx(graph, self.own.onnx(graph, graph.op("Concat", *others, axis=1)))
            own = graph.reshape(own, 1, len(self.own.bias))
        embedded, absent = [], []
        for layer, x, (count, features) in zip(self.embeddings, buffers, self.shapes, strict=True):
            x = graph.entities(x, count, features)
            size = graph.op("ReduceSum", graph.op("Pow", x, graph.weight(2)), axes=[2], keepdims=0)
            small = graph.op("Less", size, graph.scalar(ABSENT_BELOW))
            absent.append(graph.op("Cast", small, to=FLOAT))
            if own:
                x = graph.op("Concat", graph.op("Concat", *[own] * count, axis=1), x, axis=2)
            embedded.append(swish_onnx(graph, layer.onnx_each(graph, x)))
        x, mask = (graph.op("Concat", *parts, axis=1) for parts in (embedded, absent))
        return self.attention.onnx(graph, x, mask, sum(count for count, _ in self.shapes))
