"""A small actor on vectors, in NumPy: the fast twin of `Actor`, for acting only.

While a game takes its step our code leaves the processor's caches, and a compiled call then takes
far longer to start than such a network takes to run.
"""

import math
from functools import cache
from typing import Any

import jax
import numpy as np

from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Bools, Floats, Observations
from tiltyard.nets.heads import FORBIDDEN, LOG_SQRT_2PI, LOG_STD_RANGE
from tiltyard.nets.layers import NORM_EPSILON, Linear
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import CLIP, Scalings
from tiltyard.nets.normed import NormedBody

_MOST_PRODUCTS = 2**18  # in one layer. Above it BLAS starts threads, which take the game's cores
_TRIALS = 8


def most_rows(actor: Actor, spec: BehaviorSpec) -> int:
    """For how many agents at once to use `NumpyActor`: 0 unless it acts just as `actor` does."""
    if actor.memory_size or any(s.size and len(s.shape) > 1 for s in spec.observations):
        return 0
    leaves, structure = jax.tree.flatten(actor)
    if not _acts_alike(structure, tuple(leaf.shape for leaf in leaves), spec):
        return 0
    return _MOST_PRODUCTS // max(layer.weight.size for layer in actor.body.stack.layers)


@cache
def _acts_alike(structure: Any, shapes: tuple[tuple[int, ...], ...], spec: BehaviorSpec) -> bool:
    """Compare the two on random weights, as real ones may start at zero and hide a layer."""
    rng = np.random.default_rng(0)

    def random(*shape: int) -> Floats:
        return rng.standard_normal(shape, np.float32)

    weights = [random(*shape) / math.sqrt(shape[0] if shape else 1) for shape in shapes]
    actor = jax.tree.unflatten(structure, weights)
    obs = tuple(random(_TRIALS, *sensor.shape) for sensor in spec.observations)
    scalings = (None,) * len(obs)
    mask = np.ones((_TRIALS, spec.actions.choices), bool)
    noise = random(_TRIALS, spec.actions.continuous), random(*mask.shape)
    try:
        action, log_prob, entropy = NumpyActor(actor, scalings)(obs, mask, *noise)
    except ValueError:  # its shapes do not fit without a layer that NumPy lacks
        return False
    expected = _log_prob_and_entropy(actor, obs, mask, scalings, action)
    return np.allclose(np.column_stack([log_prob, entropy]), expected, rtol=1e-2, atol=1e-3)


@jax.jit
def _log_prob_and_entropy(
    actor: Actor, obs: Any, action_mask: Any, scalings: Scalings, action: Any
) -> jax.Array:
    with jax.default_matmul_precision("highest"):  # a GPU would round more than NumPy does
        distribution, _ = actor(obs, action_mask, scalings)
    return jax.numpy.column_stack([distribution.log_prob(action), distribution.entropy()])


class NumpyActor:
    """Dense layers and the action heads. `most_rows` checks that an actor has nothing else."""

    def __init__(self, actor: Actor, scalings: Scalings) -> None:
        self._sensors = [(i, scalings[i]) for i in actor.body.encoder.plain]
        self._normed = isinstance(actor.body, NormedBody)
        self._layers = [_arrays(layer) for layer in actor.body.stack.layers]
        spec, gaussian = actor.head.spec, actor.head.continuous
        self._branches = list(zip(map(_arrays, actor.head.branches), spec.spans, strict=True))
        self._mean = gaussian and _arrays(gaussian.mean)
        spread: Any = gaussian and gaussian.log_std
        self._log_std: Any = _arrays(spread) if isinstance(spread, Linear) else np.asarray(spread)

    @np.errstate(all="ignore")  # what is not finite shows in the log-probabilities
    def __call__(
        self, obs: Observations, action_mask: Bools, normal: Floats, gumbel: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Actions, their log-probabilities and the entropies, as `Distribution` gives them."""
        x = self._features(obs)
        actions, log_probs, entropy = [], [], np.zeros(len(x), np.float32)
        if self._mean:
            mean, log_std = x @ self._mean[0] + self._mean[1], self._log_std
            if isinstance(log_std, tuple):
                log_std = _clipped(x @ log_std[0] + log_std[1], *LOG_STD_RANGE)
            std = np.exp(log_std)
            actions.append(action := mean + std * normal)
            z = (action - mean) / std
            log_probs.append(-0.5 * z * z - (log_std + LOG_SQRT_2PI))
            entropy += np.add.reduce(log_std, -1) / mean.shape[1] + (0.5 + LOG_SQRT_2PI)
        for (weight, bias), (start, end) in self._branches:
            logs = np.where(action_mask[:, start:end], x @ weight + bias, -FORBIDDEN)
            logs -= np.maximum.reduce(logs, 1, keepdims=True)
            logs -= np.log(np.add.reduce(np.exp(logs), 1, keepdims=True))
            chosen = (logs + gumbel[:, start:end]).argmax(1)
            actions.append(chosen[:, None].astype(np.float32))
            log_probs.append(logs[np.arange(len(x)), chosen, None])
            entropy -= np.add.reduce(np.exp(logs) * logs, 1)
        return _beside(actions), _beside(log_probs), entropy

    def _features(self, obs: Observations) -> Floats:
        x = _beside(
            [
                _clipped((obs[i] - scale.mean) / scale.std, -CLIP, CLIP) if scale else obs[i]
                for i, scale in self._sensors
            ]
        )
        for weight, bias in self._layers:
            x = x @ weight
            x += bias
            if self._normed:
                x -= np.add.reduce(x, 1, keepdims=True) / len(bias)
                x /= np.sqrt(np.add.reduce(x * x, 1, keepdims=True) / len(bias) + NORM_EPSILON)
                np.maximum(x, 0, out=x)
            else:
                x /= 1 + np.exp(-x)
        return x


def _arrays(layer: Linear) -> tuple[Floats, Floats]:
    return np.asarray(layer.weight), np.asarray(layer.bias)


def _clipped(x: Floats, low: float, high: float) -> Floats:
    return np.minimum(np.maximum(x, low), high)  # `clip` runs through several layers of Python


def _beside(parts: list[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
