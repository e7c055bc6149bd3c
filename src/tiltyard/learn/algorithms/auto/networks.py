"""The networks of `auto` together, and what they say about a state."""

from typing import NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from tiltyard.learn.algorithms.auto.critic import QNetwork, Scale, Values
from tiltyard.learn.algorithms.auto.prediction import Predictor
from tiltyard.learn.algorithms.auto.recipe import Recipe
from tiltyard.nets.heads import ActionHead, Distribution
from tiltyard.nets.layers import Linear
from tiltyard.nets.models import Actor
from tiltyard.nets.normed import NormedBody

ENTROPY_PACE = 5.0  # how much faster than a network's weights the entropy's weight moves


class Critics(eqx.Module):
    """All that `auto` learns besides the actor."""

    twins: tuple[QNetwork, ...]  # two with continuous actions, and otherwise one
    entropy_weight: Array  # its logarithm, from the first one and divided by ENTROPY_PACE
    # With discrete actions. These read the latent state of the first critic.
    predictor: Predictor | None = None
    novelty: Linear | None = None  # gives the `Values` of the bonus
    outcome: Linear | None = None  # in self-play: the logits of a gain and a loss, for each choice

    def entropy_coefficient(self, recipe: Recipe) -> Array:
        """In typical rewards."""
        return recipe.first_entropy_weight * jnp.exp(ENTROPY_PACE * self.entropy_weight)


class Greedy(NamedTuple):
    """The policy of the target critic, which reads that critic's latent state."""

    head: ActionHead
    updates: Array  # [] since it began to play. At 0 the actor plays, and `head` means nothing


class TargetState(NamedTuple):
    """The target critics, and the running statistics."""

    twins: tuple[QNetwork, ...]
    scale: Scale
    successes: Array | None = None  # it never falls, so a trained agent does not explore again
    score_unit: Array | None = None  # of the temperature, in self-play with discrete actions
    greedy: Greedy | None = None  # without continuous actions


class Preference(NamedTuple):
    """What decides, besides the rewards, which discrete choices the policy should take."""

    novelty: Array  # [n, choices], weighted
    softening: Array  # [] at least 1: a greedy policy stops exploring where novelty is misjudged

    @classmethod
    def of(cls, rarity: Values, weight: Array, recipe: Recipe) -> Self:
        return cls(
            novelty=weight * stop_gradient(rarity.advantages[:, 0]),
            softening=1 + weight * recipe.novelty_temperature / recipe.temperature,
        )

    def scores(self, advantages: Array, scale: Scale) -> Array:
        """[n, choices], in standard deviations of the return."""
        shares = scale.spread / jnp.linalg.norm(scale.spread)
        return (jnp.einsum("nsc,s->nc", advantages, shares) + self.novelty) / self.softening


def body_of(actor: Actor) -> NormedBody:
    assert isinstance(actor.body, NormedBody)
    return actor.body


def policy_of(actor: Actor, features: Array, action_mask: Array) -> Distribution:
    return actor.head(body_of(actor).stack(features), action_mask)


def probs_of(policy: Distribution) -> Array:
    return jnp.exp(jnp.hstack([policy.mean[:, :0], *policy.branches]))


def evaluate(
    twins: tuple[QNetwork, ...], features: Array, continuous: Array
) -> tuple[list[Array], list[Values]]:
    """The latent state and the values of each critic."""
    latents = [q.latent(features, continuous) for q in twins]
    return latents, [q.values(latent) for q, latent in zip(twins, latents, strict=True)]


def mean_advantages(values: list[Values]) -> Array:
    """[n, signals, choices]: the mean of the critics."""
    mean: Array = stop_gradient(jnp.stack([each.advantages for each in values]).mean(0))
    return mean


def combined(values: list[Values], weights: Array, pessimism: float) -> Array:
    first, second = values[0].of(weights), values[-1].of(weights)
    return (first + second - pessimism * jnp.abs(first - second)) / 2
