"""One gradient step of `auto`."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient

from tiltyard.learn.algorithms.auto.critic import QNetwork, Scale, Values
from tiltyard.learn.algorithms.base import Networks
from tiltyard.learn.algorithms.sac import sample_squashed
from tiltyard.learn.optimization import Losses, TrainState, polyak_update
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
    entropy: float = -0.5  # the target, for each continuous action
    entropy_horizon: float = 3.0  # how many decisions' entropy a state's value includes
    weight_decay: float = 0.3
    ez_greedy: float = 0.3  # their share of the first decisions


class Critics(eqx.Module):
    """All that `auto` learns besides the actor."""

    twins: tuple[QNetwork, ...]
    entropy_weight: Array  # its logarithm, from the first one and divided by _ENTROPY_PACE


class TargetState(NamedTuple):
    """The target critics, and the scale of all values."""

    twins: tuple[QNetwork, ...]
    scale: Scale


class Minibatch(NamedTuple):
    """n decisions, and for each the state that its return is completed from."""

    weights: Any  # of the loss: equal, but 0 for a row that has no outcome here
    obs: Any
    action_mask: Any
    action: Any
    memory: Memory | None
    next_obs: Any  # observations; with memory, the indices of those in `obs`
    next_action_mask: Any
    rewards: Any  # [n, signals] of the decision itself
    n_step_reward: Any  # [n, signals] on the way to `next_obs`, discounted
    discounts: Any  # [n, signals] of `next_obs`; 0 after a termination
    noise: Any  # [2, n, continuous]


class Constants(NamedTuple):
    """What is the same for all minibatches of an update."""

    scalings: Scalings
    learning_rate: float
    tau: float
    recipe: Recipe


def _body(actor: Actor) -> NormedBody:
    assert isinstance(actor.body, NormedBody)
    return actor.body


def _policy(actor: Actor, features: Array, action_mask: Array) -> Distribution:
    return actor.head(_body(actor).stack(features), action_mask)


def _probs(policy: Distribution) -> Array:
    return jnp.exp(jnp.hstack([policy.mean[:, :0], *policy.branches]))


def _combined(values: list[Values], weights: Array, pessimism: float) -> Array:
    first, second = (each.of(weights) for each in values)
    return (first + second - pessimism * jnp.abs(first - second)) / 2


def _entropy_weight(critics: Critics, recipe: Recipe) -> Array:
    """In typical rewards."""
    return recipe.first_entropy_weight * jnp.exp(_ENTROPY_PACE * critics.entropy_weight)


def target_values(
    state: TrainState, next_features: Array, batch: Minibatch, recipe: Recipe
) -> Array:
    """What the critics should learn: [n, signals].

    Where every state is worth about the same, entropy alone leads away from those that leave no
    room for error. Only its differences count, as the rest would pay for staying alive.
    """
    actor, critics = state.networks
    target = state.target
    policy = _policy(actor, next_features, batch.next_action_mask)
    action, log_pi = sample_squashed(policy, batch.noise[0])
    value = _combined(
        [q(next_features, action) for q in target.twins], _probs(policy), recipe.pessimism
    )
    value = target.scale.mean + target.scale.spread * value
    if actor.head.spec.continuous:
        weight = recipe.entropy_horizon * _entropy_weight(critics, recipe) * target.scale.reward
        value += weight * (batch.weights @ log_pi[:, :1] - log_pi[:, :1]) / value.shape[1]
    result: Array = batch.n_step_reward + batch.discounts * value
    return result


def loss(
    networks: Networks,
    features: Array,
    target_q: Array,
    scale: Scale,
    batch: Minibatch,
    recipe: Recipe,
) -> tuple[Array, Losses]:
    """The sum of all losses. Each reaches only its own weights, so one optimiser serves."""
    actor, critics = networks
    spec, weights = actor.head.spec, batch.weights
    taken = jnp.tanh(batch.action[:, : spec.continuous])
    chosen = one_hot(batch.action, spec)
    values = [q(features, taken) for q in critics.twins]
    normalized_target = (target_q - scale.mean) / scale.spread
    td_error = jnp.stack([each.of(chosen) - normalized_target for each in values])
    value_loss = weights @ (td_error**2).sum(2).mean(0)
    stats = {"Losses/Value Loss": value_loss}

    # The actor has less to learn than the critics, and half of the rows do for it.
    half = slice(None, None, 2) if batch.memory is None else slice(None)
    features, values, weights = jax.tree.map(lambda x: x[half], (features, values, weights))
    features, twins, values = stop_gradient((features, critics.twins, values))
    action_mask = batch.action_mask[half]
    weights = weights / weights.sum()
    policy = _policy(actor, features, action_mask)
    in_rewards = scale.spread / scale.reward  # from the critics' units to typical rewards
    policy_loss = entropy_loss = jnp.zeros(())
    if spec.continuous:
        new_action, log_pi = sample_squashed(policy, batch.noise[1, half])
        values = [q(features, new_action) for q in twins]
        q_of_actor = _combined(values, stop_gradient(_probs(policy)), recipe.pessimism) @ in_rewards
        weight = _entropy_weight(critics, recipe)
        policy_loss += weights @ (stop_gradient(weight) * log_pi[:, 0] - q_of_actor)
        entropy_gap = stop_gradient(weights @ log_pi[:, 0]) + recipe.entropy * spec.continuous
        entropy_loss = -entropy_gap * critics.entropy_weight
        stats["Policy/Continuous Entropy Coeff"] = weight * scale.reward
    # By cross-entropy, whose gradient does not vanish once a branch is sure of the wrong choice.
    advantages = sum(each.advantages for each in values) / len(values)
    advantages = stop_gradient(jnp.einsum("nsc,s->nc", advantages, in_rewards))
    for branch, (start, end) in zip(policy.branches, spec.spans, strict=True):
        best = jax.nn.softmax(
            advantages[:, start:end] / recipe.temperature, where=action_mask[:, start:end]
        )
        policy_loss -= weights @ (best * branch).sum(1)
    return value_loss + policy_loss + entropy_loss, stats | {"Losses/Policy Loss": policy_loss}


def gradient_step(state: TrainState, batch: Minibatch, c: Constants) -> tuple[TrainState, Losses]:
    actor, critics = state.networks
    target = state.target

    # Observations are encoded once for all networks. The gradient goes through that below.
    features, encoder_vjp = jax.vjp(
        lambda body: body.encode(batch.obs, c.scalings, batch.memory)[0], _body(actor)
    )
    if batch.memory:
        next_features = features[batch.next_obs]
    else:
        next_features, _ = _body(actor).encode(batch.next_obs, c.scalings)
    target_q = target_values(state, next_features, batch, c.recipe)

    # Follow the scale of the returns, and keep the values of all critics as they are.
    scale = target.scale.including(target_q, batch.rewards, batch.weights, state.adam.count)
    twins, target_twins = (
        tuple(q.rescaled(target.scale, scale) for q in pair)
        for pair in (critics.twins, target.twins)
    )
    state = state._replace(networks=Networks(actor, Critics(twins, critics.entropy_weight)))

    (gradients, feature_gradients), stats = jax.grad(loss, (0, 1), has_aux=True)(
        state.networks, features, target_q, scale, batch, c.recipe
    )
    body_gradients = optax.tree.add(gradients.actor.body, *encoder_vjp(feature_gradients))
    gradients = eqx.tree_at(lambda networks: networks.actor.body, gradients, body_gradients)
    optimizer = optax.adamw(c.learning_rate, weight_decay=c.recipe.weight_decay)
    state = state.apply_gradients(gradients, optimizer)

    # Weight decay is for the networks alone, so the entropy weight gets its share back.
    decay = c.learning_rate * c.recipe.weight_decay * critics.entropy_weight
    actor, critics = state.networks
    low, high = (bound / _ENTROPY_PACE for bound in _ENTROPY_RANGE)
    networks = Networks(
        actor, Critics(critics.twins, (critics.entropy_weight + decay).clip(low, high))
    )
    target = TargetState(polyak_update(target_twins, critics.twins, c.tau), scale)
    return state._replace(networks=networks, target=target), stats
