"""From features to a distribution over actions."""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.core.specs import ActionSpec
from tiltyard.nets.graph import FLOAT, INT64, Graph
from tiltyard.nets.layers import Linear, parameter

ACTION_RANGE = 3.0  # a game receives clip(sample, -3, 3) / 3, or with SAC tanh(sample)
LOG_STD_RANGE = (-20.0, 2.0)
FORBIDDEN = 1e8  # subtracted from a masked logit
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Distribution(NamedTuple):
    """Independent Gaussians and categorical branches for n agents.

    An action here is one float row: the continuous samples before any clip
    or tanh, then the chosen indices.
    """

    mean: Array  # [n, continuous]
    log_std: Array  # [continuous], or [n, continuous] where it depends on the observation
    branches: tuple[Array, ...]  # log-probabilities, [n, size] each

    def sample(self, normal: Array, gumbel: tuple[Array, ...]) -> Array:
        """Noise of zero gives the most likely action."""
        chosen = [
            (b + g).argmax(-1, keepdims=True) for b, g in zip(self.branches, gumbel, strict=True)
        ]
        return jnp.concatenate([self.mean + jnp.exp(self.log_std) * normal, *chosen], axis=-1)

    def log_prob(self, action: Array) -> Array:
        """[n, continuous + branches]: PPO clips each dimension by itself."""
        size = self.mean.shape[-1]
        z = (action[:, :size] - self.mean) * jnp.exp(-self.log_std)
        parts = [-0.5 * z**2 - self.log_std - LOG_SQRT_2PI]
        for k, branch in enumerate(self.branches):
            chosen = action[:, size + k, None] == jnp.arange(branch.shape[-1])
            parts.append(jnp.where(chosen, branch, 0).sum(-1, keepdims=True))
        return jnp.concatenate(parts, axis=-1)

    def entropy(self) -> Array:
        """[n]: the mean over continuous dimensions plus the sum over branches, as in ML-Agents."""
        total = jnp.zeros(len(self.mean))
        if self.log_std.size:
            total += self.log_std.mean(-1) + 0.5 + LOG_SQRT_2PI
        for branch in self.branches:
            total -= (jnp.exp(branch) * branch).sum(-1)
        return total


def for_game(samples: Any, squashed: bool) -> Any:
    """Continuous samples as the game receives them, in NumPy or JAX."""
    xp = samples.__array_namespace__()
    return xp.tanh(samples) if squashed else xp.minimum(xp.maximum(samples / ACTION_RANGE, -1), 1)


def one_hot(action: Any, spec: ActionSpec) -> Any:
    """[..., choices], from the indices at the end of each action."""
    branch = np.repeat(np.arange(len(spec.branches)), np.array(spec.branches, int))
    index = np.array([i for size in spec.branches for i in range(size)])
    return (action[..., spec.continuous + branch] == index).astype(np.float32)


class Gaussian(eqx.Module):
    """The mean and the log deviation of the continuous actions."""

    mean: Linear
    log_std: Array | Linear

    def __init__(self, rng: np.random.Generator, width: int, size: int, squashed: bool) -> None:
        self.mean = Linear.he(rng, width, size, 0.2)
        self.log_std = Linear.he(rng, width, size, 0.2) if squashed else parameter(np.zeros(size))

    def __call__(self, features: Array) -> tuple[Array, Array]:
        if isinstance(self.log_std, Linear):
            return self.mean(features), self.log_std(features).clip(*LOG_STD_RANGE)
        return self.mean(features), self.log_std

    def onnx(self, graph: Graph, features: str) -> tuple[str, str]:
        mean = self.mean.onnx(graph, features)
        if isinstance(self.log_std, Linear):
            low, high = LOG_STD_RANGE
            return mean, graph.op("Clip", self.log_std.onnx(graph, features), min=low, max=high)
        # Adding mean * 0 gives log_std a batch axis, as every model known to load in Unity does.
        zeros = graph.op("Mul", mean, graph.scalar(0))
        return mean, graph.op("Add", zeros, graph.weight(np.asarray(self.log_std)[None]))


class ActionHead(eqx.Module):
    """From [n, width] features and an [n, choices] mask to a `Distribution`."""

    continuous: Gaussian | None
    branches: tuple[Linear, ...]
    spec: ActionSpec = eqx.field(static=True)
    squashed: bool = eqx.field(static=True)

    def __init__(
        self, rng: np.random.Generator, width: int, spec: ActionSpec, squashed: bool
    ) -> None:
        self.spec, self.squashed = spec, squashed
        size = spec.continuous
        self.continuous = Gaussian(rng, width, size, squashed) if size else None
        self.branches = tuple(Linear.he(rng, width, size, 0.1) for size in spec.branches)

    def __call__(self, features: Array, action_mask: Array) -> Distribution:
        branches = tuple(
            jax.nn.log_softmax(jnp.where(action_mask[:, start:end], layer(features), -FORBIDDEN))
            for layer, (start, end) in zip(self.branches, self.spec.spans, strict=True)
        )
        if self.continuous is None:
            return Distribution(features[:, :0], jnp.zeros(0), branches)
        return Distribution(*self.continuous(features), branches)

    def onnx(self, graph: Graph, features: str) -> None:
        if self.continuous is not None:
            self._continuous_onnx(graph, features, self.continuous)
        if self.branches:
            self._discrete_onnx(graph, features)

    def _continuous_onnx(self, graph: Graph, features: str, gaussian: Gaussian) -> None:
        def publish(name: str, value: str) -> None:
            if self.squashed:
                scaled = graph.op("Tanh", value)
            else:
                clipped = graph.op("Clip", value, min=-ACTION_RANGE, max=ACTION_RANGE)
                scaled = graph.op("Div", clipped, graph.scalar(ACTION_RANGE))
            graph.output(name, scaled, ["batch", self.spec.continuous])

        mean, log_std = gaussian.onnx(graph, features)
        noise = graph.op("RandomNormalLike", mean, dtype=FLOAT)
        spread = graph.op("Mul", noise, graph.op("Exp", log_std))
        publish("continuous_actions", graph.op("Add", mean, spread))
        graph.constant_output("continuous_action_output_shape", [self.spec.continuous])
        publish("deterministic_continuous_actions", mean)

    def _discrete_onnx(self, graph: Graph, features: str) -> None:
        sampled, likeliest = [], []
        for layer, (start, end) in zip(self.branches, self.spec.spans, strict=True):
            action_mask = graph.op("Slice", "action_masks", axes=[1], starts=[start], ends=[end])
            forbidden = graph.op(
                "Add", graph.op("Mul", action_mask, graph.scalar(-1)), graph.scalar(1)
            )
            penalty = graph.op("Mul", forbidden, graph.scalar(FORBIDDEN))
            logits = graph.op(
                "Sub", graph.op("Mul", layer.onnx(graph, features), action_mask), penalty
            )
            probs = graph.op("Softmax", logits, axis=1)
            log_probs = graph.op("Log", probs)
            sampled.append(graph.op("Multinomial", log_probs, dtype=INT64, sample_size=1))
            likeliest.append(graph.op("ArgMax", probs, axis=1, keepdims=1))
        shape: list[int | str] = ["batch", len(self.branches)]
        graph.output("discrete_actions", graph.op("Concat", *sampled, axis=1), shape, INT64)
        graph.constant_output("discrete_action_output_shape", [self.spec.branches])
        joined = graph.op("Concat", *likeliest, axis=1)
        graph.output("deterministic_discrete_actions", joined, shape, INT64)
