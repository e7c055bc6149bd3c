"""Action values on any scale."""

from typing import NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.core.specs import ActionSpec
from tiltyard.nets.layers import Linear, parameter
from tiltyard.nets.normed import NormedStack

_RETURNS_RATE, _REWARDS_RATE = 1e-2, 1e-3  # of the running means, for each update
_LEAST_SPREAD = 0.1  # of returns, in typical rewards
_ACTION_SIZE = 0.5  # beside inputs of size 1: one action seldom matters as much as the state
_EVEN = 0.1  # values with a smaller variance than this say little about a slope
_MOST_SLOPE = 0.2
_TINY = 1e-30


class Fit(NamedTuple):
    """Of a minibatch: [n, signals], in standard deviations of the return."""

    values: Array
    td_errors: Array  # positive where the value is too low


class Scale(NamedTuple):
    """What the returns of each signal and the rewards of all have lately been."""

    mean: Array  # [signals]
    variance: Array
    reward_square: Array  # []

    @classmethod
    def unknown(cls, signals: int) -> Self:
        return cls(*(parameter(np.zeros(shape)) for shape in (signals, signals, ())))

    @property
    def reward(self) -> Array:
        """The unit in which entropy is paid for."""
        return jnp.sqrt(self.reward_square + _TINY)

    @property
    def spread(self) -> Array:
        return jnp.sqrt(self.variance + (_LEAST_SPREAD * self.reward) ** 2)

    def including(self, returns: Array, rewards: Array, weights: Array, updates: Array) -> Self:
        """`returns` and `rewards` are [n, signals], and the rows' `weights` sum to 1."""
        newest = 1 / (updates + 1.0)  # as an integer, the count ends at 2**31 - 1
        rate = jnp.maximum(newest, _RETURNS_RATE)
        shift = weights @ returns - self.mean
        within = weights @ (returns - self.mean - shift) ** 2
        variance = (1 - rate) * (self.variance + rate * shift**2) + rate * within
        square = weights @ rewards.sum(1) ** 2 - self.reward_square
        square = self.reward_square + jnp.maximum(newest, _REWARDS_RATE) * square
        return type(self)(self.mean + rate * shift, variance, square)

    def calibrated(self, fit: Fit, weights: Array, rate: float) -> Self:
        """Shift and stretch all values alike, by a TD step. That changes no choice of the policy.

        After a change of the rewards, a critic would first correct only the last step to a reward.
        If that has become smaller than the old values, the policy would then avoid it.
        """
        values, errors = fit
        centre = weights @ values
        slope = weights @ (errors * (values - centre)) / (weights @ (values - centre) ** 2 + _EVEN)
        stretch = jnp.exp(rate * slope.clip(-_MOST_SLOPE, _MOST_SLOPE))
        shift = rate * (weights @ errors) + (1 - stretch) * centre
        return self._replace(
            mean=self.mean + self.spread * shift, variance=self.variance * stretch**2
        )


class Values(NamedTuple):
    """Of one state and continuous action, in standard deviations of the return."""

    base: Array  # [n, signals]
    advantages: Array  # [n, signals, choices]: what each discrete choice adds

    @classmethod
    def dueling(cls, outputs: Array, spec: ActionSpec) -> Self:
        """From [n, signals * (1 + choices)]. The advantages of each branch have a mean of 0."""
        out = outputs.reshape(len(outputs), -1, 1 + spec.choices)
        branches = [out[..., 1 + start : 1 + end] for start, end in spec.spans]
        advantages = [branch - branch.mean(2, keepdims=True) for branch in branches]
        return cls(out[..., 0], jnp.concatenate([out[..., :0], *advantages], axis=2))

    def of(self, weights: Array) -> Array:
        """[n, signals], where `weights` is an action as one-hot, or its probabilities."""
        return self.base + (self.advantages * weights[:, None]).sum(2)


class QNetwork(eqx.Module):
    """Branches add up, so the cost grows with the sum of their sizes and not the product."""

    stack: NormedStack
    head: Linear
    spec: ActionSpec = eqx.field(static=True)

    def __init__(
        self,
        rng: np.random.Generator,
        inputs: int,
        width: int,
        depth: int,
        spec: ActionSpec,
        signals: int,
    ) -> None:
        self.spec, self.stack = spec, NormedStack(rng, inputs + spec.continuous, width, depth)
        # At zero, so that before the first reward no action seems better than another.
        self.head = Linear.normal(rng, width, signals * (1 + spec.choices), 0)

    def latent(self, features: Array, continuous: Array) -> Array:
        """The last hidden layer."""
        return self.stack(jnp.hstack([features, _ACTION_SIZE * continuous]))

    def values(self, latent: Array) -> Values:
        return Values.dueling(self.head(latent), self.spec)

    def rescaled(self, old: Scale, new: Scale) -> Self:
        """The same values in the new units, as in PopArt."""
        columns = 1 + self.spec.choices
        factor = jnp.repeat(old.spread / new.spread, columns)
        shift = jnp.outer((old.mean - new.mean) / new.spread, np.arange(columns) == 0).ravel()
        head = Linear(self.head.weight * factor, self.head.bias * factor + shift)
        moved: Self = eqx.tree_at(lambda q: q.head, self, head)
        return moved
