"""One gradient step of `auto`."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from tiltyard.learn.algorithms.auto.critic import QNetwork, Scale, Values
from tiltyard.learn.algorithms.base import Networks
from tiltyard.learn.algorithms.sac import explore
from tiltyard.learn.optimization import Losses, TrainState
from tiltyard.nets.heads import Distribution, one_hot
from tiltyard.nets.memory import Memory
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scalings
from tiltyard.nets.normed import NormedBody

_ENTROPY_PACE = 5.0  # how much faster than a network's weights the entropy's weight moves
_ENTROPY_RANGE = (-12.0, 6.0)  # of its logarithm, so that it can always come back in time


class Recipe(NamedTuple):
    """What is not a setting. benchmarks/ablations.py varies these."""

    pessimism: float = 0.0  # 0 takes the mean of the two critics, and 1 the lesser
    temperature: float = 0.01  # of discrete choices, in typical rewards
    first_entropy_weight: float = 0.1  # of continuous actions, likewise
    entropy: float = -0.5  # wanted, for each continuous action
    freedom: float = 3.0  # how many decisions' entropy a state's value includes
    weight_decay: float = 0.3
    ez_greedy: float = 0.3  # their share of the first decisions


class Critics(eqx.Module):
    twins: tuple[QNetwork, ...]
    entropy_weight: Array  # its logarithm, from the first one and divided by _ENTROPY_PACE


class TargetState(NamedTuple):
    twins: tuple[QNetwork, ...]
    scale: Scale


class Minibatch(NamedTuple):
    """n decisions, and for each the state that its return is completed from."""

    weights: Any  # of the loss: equal, but 0 for a row that has no outcome here
    obs: Any
    action_mask: Any
    action: Any
    memory: Memory | None
    later: Any  # observations; with memory, the indices of those in `obs`
    next_action_mask: Any
    rewards: Any  # [n, signals] of the decision itself
    n_step_reward: Any  # [n, signals] on the way to `later`, discounted
    discounts: Any  # [n, signals] of `later`; 0 after a death
    noise: Any  # [2, n, continuous]


class Constants(NamedTuple):
    scalings: Scalings
    learning_rate: float
    tau: float
    recipe: Recipe


def _body(actor: Actor) -> NormedBody:
    assert isinstance(actor.body, NormedBody)
    return actor.body


def _policy(actor: Actor, sensed: Array, action_mask: Array) -> Distribution:
    return actor.head(_body(actor).stack(sensed), action_mask)


def _probs(policy: Distribution) -> Array:
    return jnp.exp(jnp.hstack([policy.mean[:, :0], *policy.branches]))


def _agreed(values: list[Values], weights: Array, pessimism: float) -> Array:
    first, second = (each.of(weights) for each in values)
    return (first + second - pessimism * jnp.abs(first - second)) / 2


def _entropy_weight(critics: Critics, recipe: Recipe) -> Array:
    """In typical rewards."""
    return recipe.first_entropy_weight * jnp.exp(_ENTROPY_PACE * critics.entropy_weight)


def returns(state: TrainState, later: Array, batch: Minibatch, recipe: Recipe) -> Array:
    """What the critics should learn.

    Where every state is worth about the same, entropy alone leads away from those that leave no
    room for error. Only its differences count, as the rest would pay for staying alive.
    """
    (actor, critics), slow = state.networks, state.target
    policy = _policy(actor, later, batch.next_action_mask)
    action, log_pi = explore(policy, batch.noise[0])
    value = _agreed([q(later, action) for q in slow.twins], _probs(policy), recipe.pessimism)
    value = slow.scale.mean + slow.scale.spread * value
    if actor.head.spec.continuous:
        weight = recipe.freedom * _entropy_weight(critics, recipe) * slow.scale.reward
        value += weight * (batch.weights @ log_pi[:, :1] - log_pi[:, :1]) / value.shape[1]
    result: Array = batch.n_step_reward + batch.discounts * value
    return result


def loss(
    networks: Networks, sensed: Array, wanted: Array, scale: Scale, batch: Minibatch, recipe: Recipe
) -> tuple[Array, Losses]:
    """The sum of all losses. Each reaches only its own weights, so one optimiser serves."""
    actor, critics = networks
    spec, weights = actor.head.spec, batch.weights
    taken, chosen = jnp.tanh(batch.action[:, : spec.continuous]), one_hot(batch.action, spec)
    values = [q(sensed, taken) for q in critics.twins]
    errors = jnp.stack([each.of(chosen) - (wanted - scale.mean) / scale.spread for each in values])
    value_loss = weights @ (errors**2).sum(2).mean(0)
    stats = {"Losses/Value Loss": value_loss}

    # The actor has less to learn than the critics, and half of the rows do for it.
    half = slice(None, None, 2) if batch.memory is None else slice(None)
    sensed, values, weights = jax.tree.map(lambda x: x[half], (sensed, values, weights))
    sensed, twins, values = stop_gradient((sensed, critics.twins, values))
    action_mask, weights = batch.action_mask[half], weights / weights.sum()
    policy, in_rewards = _policy(actor, sensed, action_mask), scale.spread / scale.reward
    policy_loss = entropy_loss = jnp.zeros(())
    if spec.continuous:
        fresh, log_pi = explore(policy, batch.noise[1, half])
        values = [q(sensed, fresh) for q in twins]
        gain = _agreed(values, stop_gradient(_probs(policy)), recipe.pessimism) @ in_rewards
        weight = _entropy_weight(critics, recipe)
        policy_loss += weights @ (stop_gradient(weight) * log_pi[:, 0] - gain)
        lack = stop_gradient(weights @ log_pi[:, 0]) + recipe.entropy * spec.continuous
        entropy_loss = -lack * critics.entropy_weight
        stats["Policy/Continuous Entropy Coeff"] = weight * scale.reward
    # By cross-entropy, whose gradient does not vanish once a branch is sure of the wrong choice.
    agreed = sum(each.gains for each in values) / len(values)
    gains = stop_gradient(jnp.einsum("nsc,s->nc", agreed, in_rewards))
    for branch, (start, end) in zip(policy.branches, spec.spans, strict=True):
        best = jax.nn.softmax(
            gains[:, start:end] / recipe.temperature, where=action_mask[:, start:end]
        )
        policy_loss -= weights @ (best * branch).sum(1)
    return value_loss + policy_loss + entropy_loss, stats | {"Losses/Policy Loss": policy_loss}


def step(state: TrainState, batch: Minibatch, c: Constants) -> tuple[TrainState, Losses]:
    (actor, critics), slow = state.networks, state.target
    sensed, through_senses = jax.vjp(
        lambda body: body.sense(batch.obs, c.scalings, batch.memory)[0], _body(actor)
    )
    later = sensed[batch.later] if batch.memory else _body(actor).sense(batch.later, c.scalings)[0]
    wanted = returns(state, later, batch, c.recipe)

    scale = slow.scale.including(wanted, batch.rewards, batch.weights, state.adam.count)
    twins, slow_twins = (
        tuple(q.rescaled(slow.scale, scale) for q in each) for each in (critics.twins, slow.twins)
    )
    state = state._replace(networks=Networks(actor, Critics(twins, critics.entropy_weight)))
    (gradient, of_sensed), stats = jax.grad(loss, (0, 1), has_aux=True)(
        state.networks, sensed, wanted, scale, batch, c.recipe
    )
    body = jax.tree.map(jnp.add, gradient.actor.body, *through_senses(of_sensed))
    gradient = eqx.tree_at(lambda networks: networks.actor.body, gradient, body)
    decay = c.learning_rate * c.recipe.weight_decay * critics.entropy_weight
    state = state.moved(gradient, c.learning_rate, c.recipe.weight_decay)

    actor, critics = state.networks
    weight = critics.entropy_weight + decay  # which is for the networks alone
    weight = weight.clip(*(bound / _ENTROPY_PACE for bound in _ENTROPY_RANGE))
    slow_twins = jax.tree.map(lambda s, fast: s + c.tau * (fast - s), slow_twins, critics.twins)
    networks = Networks(actor, Critics(critics.twins, weight))
    return TrainState(networks, state.adam, TargetState(slow_twins, scale)), stats
