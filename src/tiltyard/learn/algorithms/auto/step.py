"""One gradient step of `auto`."""

from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient

from tiltyard.learn.algorithms.auto import choices, novelty
from tiltyard.learn.algorithms.auto.batch import Minibatch
from tiltyard.learn.algorithms.auto.critic import QNetwork, Scale, Values
from tiltyard.learn.algorithms.auto.magnet import Magnet
from tiltyard.learn.algorithms.auto.prediction import Predictor
from tiltyard.learn.algorithms.auto.recipe import Recipe
from tiltyard.learn.algorithms.base import Networks
from tiltyard.learn.algorithms.sac import sample_squashed
from tiltyard.learn.optimization import Losses, TrainState, polyak_update
from tiltyard.nets.heads import Distribution, one_hot
from tiltyard.nets.layers import Linear
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scalings
from tiltyard.nets.normed import NormedBody

_ENTROPY_PACE = 5.0  # how much faster than a network's weights the entropy's weight moves
_ENTROPY_RANGE = (-12.0, 6.0)  # of its logarithm, so that it can always come back in time
_NOVELTY_LOSS, _FULL_NOVELTY = 1.6, 2.5  # its loss grows with its weight, up to that weight


class Critics(eqx.Module):
    """All that `auto` learns besides the actor."""

    twins: tuple[QNetwork, ...]  # two with continuous actions, and otherwise one
    entropy_weight: Array  # its logarithm, from the first one and divided by _ENTROPY_PACE
    # With discrete actions. Both read the latent state of the first critic.
    predictor: Predictor | None = None
    novelty: Linear | None = None  # gives the `Values` of the bonus


class TargetState(NamedTuple):
    """The target critics, and the running statistics."""

    twins: tuple[QNetwork, ...]
    scale: Scale
    successes: Array | None = None  # it never falls, so a trained agent does not explore again
    magnet: Magnet | None = None  # in self-play with discrete actions


class Targets(NamedTuple):
    """What the critics should learn."""

    returns: Array  # [n, signals]
    latent: Array  # of the next state, for the predictor
    novelty: Array  # [n]; zero without discrete actions


class Constants(NamedTuple):
    """What is the same for all minibatches of an update."""

    scalings: Scalings
    learning_rate: float
    tau: float
    successes: float
    progress: float
    trains_actor: bool
    teacher: Actor | None  # the policy that a warm start began with
    teacher_weight: float
    recipe: Recipe


class Preference(NamedTuple):
    """What decides, besides the rewards, which discrete choices the policy should take."""

    novelty: Array  # [n, choices], weighted
    softening: Array  # [] at least 1: a greedy policy stops exploring where novelty is misjudged
    noise: Array | None = None  # [] the typical error of a value


def _advantages(values: list[Values]) -> Array:
    """[n, signals, choices]: the mean of the critics."""
    mean: Array = stop_gradient(jnp.stack([each.advantages for each in values]).mean(0))
    return mean


def _scores(advantages: Array, scale: Scale, preference: Preference) -> Array:
    """[n, choices], in standard deviations of the return."""
    of_rewards = jnp.einsum("nsc,s->nc", advantages, scale.spread / jnp.linalg.norm(scale.spread))
    return (of_rewards + preference.novelty) / preference.softening


def _body(actor: Actor) -> NormedBody:
    assert isinstance(actor.body, NormedBody)
    return actor.body


def _policy(actor: Actor, features: Array, action_mask: Array) -> Distribution:
    return actor.head(_body(actor).stack(features), action_mask)


def _probs(policy: Distribution) -> Array:
    return jnp.exp(jnp.hstack([policy.mean[:, :0], *policy.branches]))


def _evaluate(
    twins: tuple[QNetwork, ...], features: Array, continuous: Array
) -> tuple[list[Array], list[Values]]:
    """The latent state and the values of each critic."""
    latents = [q.latent(features, continuous) for q in twins]
    return latents, [q.values(latent) for q, latent in zip(twins, latents, strict=True)]


def _combined(values: list[Values], weights: Array, pessimism: float) -> Array:
    first, second = values[0].of(weights), values[-1].of(weights)
    return (first + second - pessimism * jnp.abs(first - second)) / 2


def _entropy_weight(critics: Critics, recipe: Recipe) -> Array:
    """In typical rewards."""
    return recipe.first_entropy_weight * jnp.exp(_ENTROPY_PACE * critics.entropy_weight)


def target_values(
    state: TrainState, next_features: Array, batch: Minibatch, recipe: Recipe
) -> Targets:
    """Complete each return with the value of the policy's action in the next state.

    Where every state is worth about the same, entropy alone leads away from those that leave no
    room for error. Only its differences count, as the rest would pay for staying alive.
    """
    actor, critics = state.networks
    target, spec = state.target, actor.head.spec
    policy = _policy(actor, next_features, batch.next_action_mask)
    probs = _probs(policy)
    action, log_pi = sample_squashed(policy, batch.noise[0])
    latents, values = _evaluate(target.twins, next_features, action)
    value = target.scale.mean + target.scale.spread * _combined(values, probs, recipe.pessimism)
    if spec.continuous:
        weight = recipe.entropy_horizon * _entropy_weight(critics, recipe) * target.scale.reward
        value += weight * (batch.weights @ log_pi[:, :1] - log_pi[:, :1]) / value.shape[1]
    novelty_target = jnp.zeros(len(value))
    if spec.branches:
        next_value = Values.dueling(critics.novelty(latents[0]), spec).of(probs)[:, 0]
        novelty_target = novelty.target(
            batch.novelty, next_value, batch.novelty_discount, batch.failed
        )
    return Targets(batch.n_step_reward + batch.discounts * value, latents[0], novelty_target)


def loss(
    networks: Networks,
    features: Array,
    targets: Targets,
    statistics: TargetState,
    batch: Minibatch,
    c: Constants,
) -> tuple[Array, Losses]:
    """The sum of all losses. Each reaches only its own weights, so one optimiser serves."""
    actor, critics = networks
    critic_loss, advantages, preference, stats = _critic_loss(
        critics, features, targets, statistics, batch, c
    )
    actor_loss, actor_stats = _actor_loss(
        actor, critics, stop_gradient(features), advantages, preference, statistics, batch, c
    )
    return critic_loss + actor_loss, stats | actor_stats


def _critic_loss(
    critics: Critics,
    features: Array,
    targets: Targets,
    statistics: TargetState,
    batch: Minibatch,
    c: Constants,
) -> tuple[Array, Array, Preference, Losses]:
    """The loss, what the policy should follow, and the statistics."""
    spec, scale, weights = critics.twins[0].spec, statistics.scale, batch.weights
    chosen = one_hot(batch.action, spec)
    taken = jnp.tanh(batch.action[:, : spec.continuous])
    latents, values = _evaluate(critics.twins, features, taken)
    returns = (targets.returns - scale.mean) / scale.spread
    advantages = _advantages(values)
    preference = Preference(jnp.zeros_like(chosen), jnp.ones(()))
    total, stats = jnp.zeros(()), {}

    if critics.novelty and statistics.successes is not None:
        weight = novelty.weight(statistics.successes, c.progress) * c.recipe.novelty
        rarity = Values.dueling(critics.novelty(latents[0]), spec)
        error = (rarity.of(chosen)[:, 0] - targets.novelty) ** 2
        total += jnp.minimum(weight, _FULL_NOVELTY) * _NOVELTY_LOSS * (weights @ error)
        preference = Preference(
            novelty=weight * stop_gradient(rarity.advantages[:, 0]),
            softening=1 + weight * c.recipe.novelty_temperature / c.recipe.temperature,
        )
        stats["Policy/Novelty Weight"] = weight
    if critics.predictor:
        reward = batch.n_step_reward.sum(1) / (2 * scale.reward)
        latent = latents[0]
        if any(column.ndim > 2 for column in batch.obs):
            # An encoder would learn to see nothing, as that is the easiest to predict.
            latent = critics.twins[0].latent(stop_gradient(features), taken)
        error = critics.predictor.error(latent, chosen, targets.latent, reward, batch.terminated)
        total += c.recipe.prediction * (weights @ error)
        stats["Losses/Prediction Loss"] = weights @ error
    if spec.branches:
        scores = _scores(advantages, scale, preference)
        gap = choices.action_gap(advantages, chosen, scores, batch.action_mask, spec)
        returns += c.recipe.action_gap * gap

    td_error = jnp.stack([each.of(chosen) - returns for each in values])
    value_loss = weights @ (td_error**2).sum(2).mean(0)
    preference = preference._replace(noise=stop_gradient(jnp.sqrt(value_loss)))
    return total + value_loss, advantages, preference, stats | {"Losses/Value Loss": value_loss}


def _actor_loss(
    actor: Actor,
    critics: Critics,
    features: Array,
    advantages: Array,
    preference: Preference,
    statistics: TargetState,
    batch: Minibatch,
    c: Constants,
) -> tuple[Array, Losses]:
    """Of the policy, and of the weight of its entropy."""
    recipe, scale = c.recipe, statistics.scale
    # The actor has less to learn than the critics, and half of the rows do for it.
    half = slice(None, None, 2) if batch.memory is None else slice(None)
    spec, features, action_mask = actor.head.spec, features[half], batch.action_mask[half]
    weights = batch.weights[half] / batch.weights[half].sum()
    advantages, preference = advantages[half], preference._replace(novelty=preference.novelty[half])
    policy = _policy(actor, features, action_mask)
    taught = jnp.zeros_like(preference.novelty)
    policy_loss = entropy_loss = jnp.zeros(())
    stats = {}
    if c.teacher:
        teacher, _ = c.teacher(batch.obs, batch.action_mask, c.scalings, batch.memory)
        taught = c.teacher_weight * _probs(teacher)[half]
        distance = ((jnp.tanh(policy.mean) - jnp.tanh(teacher.mean[half])) ** 2).sum(1)
        unit = jnp.linalg.norm(scale.spread) / scale.reward
        policy_loss += c.teacher_weight * unit * (weights @ distance)
    if spec.continuous:
        new_action, log_pi = sample_squashed(policy, batch.noise[1, half])
        _, values = _evaluate(stop_gradient(critics.twins), features, new_action)
        advantages = _advantages(values)  # beside today's action, and not the one that was taken
        in_rewards = scale.spread / scale.reward  # from the critics' units to typical rewards
        q_of_actor = _combined(values, stop_gradient(_probs(policy)), recipe.pessimism) @ in_rewards
        weight = _entropy_weight(critics, recipe)
        policy_loss += weights @ (stop_gradient(weight) * log_pi[:, 0] - q_of_actor)
        entropy_gap = stop_gradient(weights @ log_pi[:, 0]) + recipe.entropy * spec.continuous
        entropy_loss = -entropy_gap * critics.entropy_weight
        stats["Policy/Continuous Entropy Coeff"] = weight * scale.reward
    if spec.branches:
        log_probs = jnp.hstack(policy.branches)
        scores = _scores(advantages, scale, preference)
        present = log_probs
        if statistics.magnet and preference.noise is not None:
            scores = choices.standardized(scores, action_mask, weights, preference.noise, spec)
            present = jnp.hstack(_policy(statistics.magnet.actor, features, action_mask).branches)
        error = choices.policy_error(log_probs, present, scores + taught, action_mask, spec, recipe)
        policy_loss += weights @ error
    return policy_loss + entropy_loss, stats | {"Losses/Policy Loss": policy_loss}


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
    if target.successes is not None:
        target = target._replace(successes=jnp.maximum(target.successes, c.successes))
    targets = target_values(state, next_features, batch, c.recipe)

    # Follow the scale of the returns, and keep the values of all critics as they are.
    scale = target.scale.including(targets.returns, batch.rewards, batch.weights, state.adam.count)
    twins, target_twins = (
        tuple(q.rescaled(target.scale, scale) for q in pair)
        for pair in (critics.twins, target.twins)
    )
    state = state._replace(networks=Networks(actor, replace(critics, twins=twins)))
    target = target._replace(twins=target_twins, scale=scale)

    (gradients, feature_gradients), stats = jax.grad(loss, (0, 1), has_aux=True)(
        state.networks, features, targets, target, batch, c
    )
    body_gradients = optax.tree.add(gradients.actor.body, *encoder_vjp(feature_gradients))
    gradients = eqx.tree_at(lambda networks: networks.actor.body, gradients, body_gradients)
    optimizer = optax.adamw(c.learning_rate, weight_decay=c.recipe.weight_decay)
    state = state.apply_gradients(gradients, optimizer)

    # Weight decay is for the networks alone, so the entropy weight gets its share back.
    decay = c.learning_rate * c.recipe.weight_decay * critics.entropy_weight
    actor = optax.tree.where(c.trains_actor, state.networks.actor, actor)
    critics = state.networks.critic
    low, high = (bound / _ENTROPY_PACE for bound in _ENTROPY_RANGE)
    entropy_weight = (critics.entropy_weight + decay).clip(low, high)
    networks = Networks(actor, replace(critics, entropy_weight=entropy_weight))
    target = target._replace(twins=polyak_update(target.twins, critics.twins, c.tau))
    if target.magnet:
        target = target._replace(magnet=target.magnet.following(actor, c.recipe.magnet_rate))
    return state._replace(networks=networks, target=target), stats
