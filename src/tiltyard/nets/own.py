"""A user's Equinox module as a part of our networks. See docs/extending.md."""

import math
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array

from tiltyard.config.own import OwnCode
from tiltyard.core import user_code
from tiltyard.core.errors import ConfigError, listing
from tiltyard.core.specs import ObservationSpec
from tiltyard.nets.graph import Graph
from tiltyard.nets.tracing import translate


class Own(eqx.Module):
    """Its arrays of floats are weights. All else in it is fixed, and is no part of a checkpoint."""

    weights: Any
    rest: tuple[tuple[Any, ...], Any] = eqx.field(static=True)

    def __init__(self, rng: np.random.Generator, code: OwnCode, *arguments: Any) -> None:
        kind, key = user_code.load_class(code.use), jax.random.key(rng.integers(2**31))
        with user_code.blaming(code.use):
            module = kind(*arguments, key=key, **code.options)
        if not isinstance(module, eqx.Module):
            raise ConfigError(f"{code.use} must be a subclass of equinox.Module")
        self.weights, rest = eqx.partition(module, eqx.is_inexact_array)
        leaves, structure = jax.tree.flatten(rest)
        if any(map(eqx.is_array, leaves)):
            raise ConfigError(f"{code.use} holds an array that is not of floats. Make it a tuple")
        self.rest = tuple(leaves), structure

    @property
    def module(self) -> Any:
        return eqx.combine(self.weights, jax.tree.unflatten(self.rest[1], self.rest[0]))


class OwnEncoder(eqx.Module):
    """The user's module for one sensor. It is checked at once that it can be exported."""

    own: Own
    shape: tuple[int, ...] = eqx.field(static=True)
    width: int = eqx.field(static=True)

    def __init__(self, rng: np.random.Generator, code: OwnCode, sensor: ObservationSpec) -> None:
        self.own, self.shape = Own(rng, code, sensor.shape), sensor.shape
        self.width = math.prod(result_shape(code, self.own.module, floats(sensor.shape)))
        try:
            self.onnx(Graph(), "x")  # now, and not at the first save
        except ConfigError as error:
            raise ConfigError(f"{code.use} cannot be exported: {error}") from error

    def __call__(self, x: Array) -> Array:
        return jax.vmap(self._one)(x)

    def onnx(self, graph: Graph, x: str) -> str:
        return translate(self._one, self.shape, graph, x)

    def _one(self, x: Array) -> Array:
        features: Array = self.own.module(x).reshape(-1)
        return features


def own_encoders(
    rng: np.random.Generator, sensors: Mapping[int, ObservationSpec], wanted: Mapping[str, OwnCode]
) -> dict[int, OwnEncoder]:
    """By sensor. Of the patterns that fit one, the first counts."""
    chosen: dict[int, OwnCode] = {}
    for pattern, code in wanted.items():
        if not (fitting := [i for i, s in sensors.items() if _fits(s.name, pattern)]):
            names = listing(sensor.name for sensor in sensors.values())
            raise ConfigError(f"`encoders` has '{pattern}', but its sensors are {names}")
        chosen = dict.fromkeys(fitting, code) | chosen
    return {i: OwnEncoder(rng, chosen[i], sensors[i]) for i in sorted(chosen)}


def floats(shape: Sequence[int]) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.float32)


def result_shape(code: OwnCode, function: Callable[..., Any], *inputs: Any) -> tuple[int, ...]:
    """A trial without numbers, so that a mistake shows at the start, and with its line."""
    with user_code.blaming(code.use):
        result = jax.eval_shape(lambda *given: function(*given), *inputs)
    if getattr(result, "dtype", None) != np.float32:
        raise ConfigError(f"{code.use} must return one array of floats, not {result!r:.80}")
    return tuple(result.shape)


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)
