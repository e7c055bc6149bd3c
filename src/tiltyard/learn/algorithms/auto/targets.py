"""What the critics of `auto` should learn: returns, completed with the values of later states."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tiltyard.learn.algorithms.auto import novelty
from tiltyard.learn.algorithms.auto.batch import Minibatch
from tiltyard.learn.algorithms.auto.critic import Values
from tiltyard.learn.algorithms.auto.networks import (
    TargetState,
    combined,
    evaluate,
    policy_of,
    probs_of,
)
from tiltyard.learn.algorithms.auto.recipe import Recipe
from tiltyard.learn.algorithms.base import Networks
from tiltyard.learn.algorithms.sac import sample_squashed
from tiltyard.nets.heads import ActionHead, one_hot


class Targets(NamedTuple):
    """For each of n decisions."""

    returns: Array  # [n, signals]
    novelty: Array  # [n]; zero without discrete actions
    # What the predictor should say about the end of the return:
    latent: Array
    reward: Array  # [n], on the way there
    terminated: Array


def of(
    networks: Networks,
    target: TargetState,
    greedy: ActionHead | None,
    later_features: Array,
    batch: Minibatch,
    recipe: Recipe,
) -> Targets:
    """Complete each return with the value of the policy's action in a later state.

    Where every state is worth about the same, entropy alone leads away from those that leave no
    room for error. Only its differences count, as the rest would pay for staying alive.
    """
    actor, critics = networks
    spec, later, n = actor.head.spec, batch.later, len(batch.weights)
    if greedy:
        latents, values = evaluate(target.twins, later_features, later_features[:, :0])
        policy = greedy(latents[0], later.action_mask)
    else:
        policy = policy_of(actor, later_features, later.action_mask)
        action, log_pi = sample_squashed(policy, later.noise)
        latents, values = evaluate(target.twins, later_features, action)
    probs = probs_of(policy)
    value = target.scale.mean + target.scale.spread * combined(values, probs, recipe.pessimism)
    if spec.continuous:
        weight = recipe.entropy_horizon * critics.entropy_coefficient(recipe) * target.scale.reward
        value += weight * (batch.weights @ log_pi[:, :1] - log_pi[:, :1]) / value.shape[1]
    novelty_target = jnp.zeros(len(value))
    if spec.branches:
        next_value = Values.dueling(critics.novelty(latents[0]), spec).of(probs)[:, 0]
        novelty_target = novelty.target(
            later.novelty, next_value, later.novelty_discount, later.failed
        )
    targets = Targets(
        returns=later.rewards + later.discounts * value,
        novelty=novelty_target,
        latent=latents[0],
        reward=later.rewards.sum(1),
        terminated=later.terminated,
    )
    if len(value) == n:
        return targets
    agreement = (probs * one_hot(later.action, spec)).sum(1) / len(spec.branches)
    shares = shares_of_lengths(agreement.reshape(-1, n), recipe.least_trace, recipe.most_trace)

    def mixed(column: Array) -> Array:
        by_length = column.reshape(-1, n, *column.shape[1:])
        first, *others = (
            share.reshape(n, *[1] * (each.ndim - 1)) * each
            for share, each in zip(shares, by_length, strict=True)
        )
        total: Array = sum(others, first)
        return total

    result: Targets = jax.tree.map(mixed, targets)
    return result


def shares_of_lengths(agreement: Array, least_trace: float, most_trace: float = 1.0) -> Array:
    """[lengths, n]: how much the return of each length counts. They add up to 1.

    `agreement` is the probability that the policy takes the stored action where that return ends.
    A return goes on if it does, as in tree backup (Precup et al., 2000). Otherwise only
    the share `least_trace` goes on: a rare reward would come back too slowly without any.
    """
    traces = least_trace + (most_trace - least_trace) * agreement[:-1]
    reached = jnp.vstack([jnp.ones_like(agreement[:1]), jnp.cumprod(traces, axis=0)])
    return reached.at[:-1].multiply(1 - traces)
