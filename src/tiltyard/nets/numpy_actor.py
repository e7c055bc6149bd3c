"""An actor in NumPy: the fast twin of `Actor`, for acting for a few agents.

While a game takes its step our code leaves the processor's caches, and a compiled call then takes
far longer to start than a small network takes to run. It would also have to be compiled for each
number of agents, and wait for the threads on which an update runs.
"""

import math
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tiltyard.core import blas
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Bools, Floats, Observations
from tiltyard.nets.heads import FORBIDDEN, LOG_SQRT_2PI, LOG_STD_RANGE
from tiltyard.nets.keypoints import SHARPNESS
from tiltyard.nets.layers import NORM_EPSILON, Linear
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import CLIP, Scalings
from tiltyard.nets.normed import NormedBody, NormedStack
from tiltyard.nets.vision import LEAK, ConvNet, as_floats

_FEW_PRODUCTS = 2**18  # in one layer. Above it BLAS starts threads
_FEW_ROWS = 32  # NumPy acts for this many agents, unless a layer has more weights than:
_MOST_WEIGHTS, _MOST_IMAGE_WEIGHTS = 2**17, 2**21  # BLAS copies the weights in every product
_TRIALS = 8

# The game waits for its first answer, and this function runs only once.
_compiled_quickly = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def most_rows(actor: Actor, spec: BehaviorSpec) -> int:
    """For how many agents at once to use `NumpyActor`: 0 unless it acts just as `actor` does."""
    encoder = actor.body.encoder
    images = encoder.images.values()
    if actor.memory_size or encoder.entities or encoder.own:
        return 0
    if not all(isinstance(each, ConvNet) for each in images):
        return 0
    leaves, structure = jax.tree.flatten(actor)
    shapes = tuple(leaf.shape for leaf in leaves)
    largest = max(map(math.prod, shapes))
    most = _MOST_IMAGE_WEIGHTS if images else _MOST_WEIGHTS
    if largest > most or not _acts_alike(structure, shapes, spec):
        return 0
    return _FEW_ROWS if images else max(_FEW_PRODUCTS // largest, _FEW_ROWS)


@cache
def _acts_alike(structure: Any, shapes: tuple[tuple[int, ...], ...], spec: BehaviorSpec) -> bool:
    """Compare the two on random weights, as real ones may start at zero and hide a layer."""
    rng = np.random.default_rng(0)

    def random(*shape: int) -> Floats:
        return rng.standard_normal(shape, np.float32)

    def inputs(shape: tuple[int, ...]) -> int:
        return math.prod(shape[1:] if len(shape) == 4 else shape[:1])

    weights = [random(*shape) / math.sqrt(inputs(shape)) for shape in shapes]
    actor = jax.tree.unflatten(structure, weights)
    obs = tuple(random(_TRIALS, *sensor.shape) for sensor in spec.observations)
    scalings = (None,) * len(obs)
    mask = np.ones((_TRIALS, spec.actions.choices), bool)
    noise = random(_TRIALS, spec.actions.continuous), random(*mask.shape)
    try:
        action, log_prob, entropy = NumpyActor(actor, scalings)(obs, mask, *noise)
    except ValueError:  # its shapes do not fit without a layer that NumPy lacks
        return False
    with jax.default_device(jax.devices("cpu")[0]):
        expected = _log_prob_and_entropy(actor, obs, mask, scalings, action)
    return np.allclose(np.column_stack([log_prob, entropy]), expected, rtol=1e-2, atol=1e-3)


@_compiled_quickly
def _log_prob_and_entropy(
    actor: Actor, obs: Any, action_mask: Any, scalings: Scalings, action: Any
) -> jax.Array:
    distribution, _ = actor(obs, action_mask, scalings)
    return jax.numpy.column_stack([distribution.log_prob(action), distribution.entropy()])


class NumpyActor:
    """Convolutions, dense layers and heads. `most_rows` checks that an actor has nothing else."""

    def __init__(self, actor: Actor, scalings: Scalings) -> None:
        self._sensors = [(i, scalings[i]) for i in actor.body.encoder.plain]
        self._normed = isinstance(actor.body, NormedBody)
        stack = actor.body.stack
        self._square = isinstance(stack, NormedStack) and np.asarray(stack.square) > 0
        self._images = {i: NumpyConvNet(each) for i, each in actor.body.encoder.images.items()}
        self._layers = [_arrays(layer) for layer in stack.layers]
        largest = max(weight.size for weight, _ in self._layers) if self._layers else 1
        self._few_rows = 0 if self._images else _FEW_PRODUCTS // largest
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
        with blas.one_thread() if len(action_mask) > self._few_rows else nullcontext():
            return self._sample(self._features(obs), action_mask, normal, gumbel)

    def _sample(
        self, x: Floats, action_mask: Bools, normal: Floats, gumbel: Floats
    ) -> tuple[Floats, Floats, Floats]:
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
        parts = []
        for i, scale in self._sensors:
            if i in self._images:
                encoded = self._images[i](obs[i])
                parts.append(_layer_norm(encoded) if self._normed else encoded)
            elif scale:
                parts.append(_clipped((obs[i] - scale.mean) / scale.std, -CLIP, CLIP))
            else:
                parts.append(obs[i])
        x = _beside(parts)
        for weight, bias in self._layers:
            x = x @ weight
            x += bias
            if self._normed:
                np.maximum(_layer_norm(x), 0, out=x)
                if self._square:
                    x *= x
            else:
                x /= 1 + np.exp(-x)
        return x


class NumpyConvNet:
    """The twin of `ConvNet`. Each convolution is one product, of all windows and the kernels."""

    def __init__(self, net: Any) -> None:
        self._convolutions = [
            (
                np.asarray(each.weight).transpose(2, 3, 1, 0).copy(),
                np.asarray(each.bias),
                each.stride,
            )
            for each in net.convolutions
        ]
        self._dense = _arrays(net.dense)
        self._keypoints = net.keypoints and (
            net.keypoints.coordinates,
            *_arrays(net.keypoints.layer),
        )

    def __call__(self, images: NDArray[Any]) -> Floats:
        x: Any = as_floats(np.stack(np.unstack(images, axis=1), axis=3))
        points = None
        for kernels, bias, stride in self._convolutions:
            windows = sliding_window_view(x, kernels.shape[:2], (1, 2))[:, ::stride, ::stride]
            x = np.tensordot(windows, kernels, ((4, 5, 3), (0, 1, 2))) + bias
            if self._keypoints and points is None:
                points = _keypoints(x, *self._keypoints)
            x = _leaky_relu(x)
        weight, bias = self._dense
        dense = _leaky_relu(x.transpose(0, 3, 1, 2).reshape(len(x), -1) @ weight + bias)
        return dense if points is None else dense + points


def _keypoints(maps: Floats, coordinates: Floats, weight: Floats, bias: Floats) -> Floats:
    logits = SHARPNESS * maps.transpose(0, 3, 1, 2).reshape(-1, len(coordinates))
    shares = np.exp(logits - logits.max(1, keepdims=True))
    points = shares @ coordinates / shares.sum(1, keepdims=True)
    features: Floats = points.reshape(len(maps), -1) @ weight + bias
    return features


def _leaky_relu(x: Floats) -> Floats:
    np.maximum(x, LEAK * x, out=x)
    return x


def _layer_norm(x: Floats) -> Floats:
    """In place."""
    x -= np.add.reduce(x, 1, keepdims=True) / x.shape[1]
    x /= np.sqrt(np.add.reduce(x * x, 1, keepdims=True) / x.shape[1] + NORM_EPSILON)
    return x


def _arrays(layer: Linear) -> tuple[Floats, Floats]:
    return np.asarray(layer.weight), np.asarray(layer.bias)


def _clipped(x: Floats, low: float, high: float) -> Floats:
    return np.minimum(np.maximum(x, low), high)  # `clip` runs through several layers of Python


def _beside(parts: list[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
