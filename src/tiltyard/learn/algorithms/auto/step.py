"""One gradient step of `auto`."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient

from tiltyard.learn.algorithms.auto import choices, greedy, sparsity, targets, warm_start
from tiltyard.learn.algorithms.auto.batch import Minibatch
from tiltyard.learn.algorithms.auto.constants import Constants
from tiltyard.learn.algorithms.auto.critic import Fit, Values
from tiltyard.learn.algorithms.auto.networks import (
    ENTROPY_PACE,
    Critics,
    Preference,
    TargetState,
    body_of,
    combined,
    evaluate,
    mean_advantages,
    policy_of,
    probs_of,
)
from tiltyard.learn.algorithms.auto.prediction import outcome_error
from tiltyard.learn.algorithms.auto.targets import Targets
from tiltyard.learn.algorithms.base import Networks
from tiltyard.learn.algorithms.sac import sample_squashed
from tiltyard.learn.optimization import Losses, TrainState, polyak_update
from tiltyard.nets.heads import one_hot
from tiltyard.nets.models import Actor

_ENTROPY_RANGE = (-12.0, 6.0)  # of its weight's logarithm, so that it can always come back in time
_SCORE_UNIT, _SCORE_UNIT_RATE = "Policy/Difference Between Choices", 0.01
_NOVELTY_LOSS, _FULL_NOVELTY = 1.6, 2.5  # its loss grows with its weight, up to that weight


def loss(
    networks: Networks,
    features: Array,
    wanted: Targets,
    statistics: TargetState,
    batch: Minibatch,
    c: Constants,
) -> tuple[Array, tuple[Losses, Fit]]:
    """The sum of all losses. Each reaches only its own weights, so one optimiser serves."""
    actor, critics = networks
    critic_loss, advantages, preference, fit, stats = _critic_loss(
        critics, features, wanted, statistics, batch, c
    )
    if c.is_greedy:
        return critic_loss, (stats, fit)
    actor_loss, actor_stats = _actor_loss(
        actor, critics, stop_gradient(features), advantages, preference, statistics, batch, c
    )
    return critic_loss + actor_loss, (stats | actor_stats, fit)


def _critic_loss(
    critics: Critics,
    features: Array,
    wanted: Targets,
    statistics: TargetState,
    batch: Minibatch,
    c: Constants,
) -> tuple[Array, Array, Preference, Fit, Losses]:
    """The loss, what the policy should follow, how the values fit, and the statistics."""
    spec, scale, weights = critics.twins[0].spec, statistics.scale, batch.weights
    chosen = one_hot(batch.action, spec)
    taken = jnp.tanh(batch.action[:, : spec.continuous])
    latents, values = evaluate(critics.twins, features, taken)
    returns = (wanted.returns - scale.mean) / scale.spread
    advantages = mean_advantages(values)
    preference = Preference(jnp.zeros_like(chosen), jnp.ones(()))
    total, stats = jnp.zeros(()), {}

    if critics.novelty:
        weight = c.novelty_weight(statistics)
        rarity = Values.dueling(critics.novelty(latents[0]), spec)
        error = (rarity.of(chosen)[:, 0] - wanted.novelty) ** 2
        total += jnp.minimum(weight, _FULL_NOVELTY) * _NOVELTY_LOSS * (weights @ error)
        preference = Preference.of(rarity, weight, c.recipe)
        stats["Policy/Novelty Weight"] = weight
    if critics.outcome:
        error = outcome_error(critics.outcome, latents[0], chosen, batch.rewards[:, 0])
        total += c.recipe.outcome * (weights @ error)
        stats["Losses/Outcome Loss"] = weights @ error
    if critics.predictor:
        reward = wanted.reward / (2 * scale.reward)
        latent = latents[0]
        if any(column.ndim > 2 for column in batch.obs):
            # An encoder would learn to see nothing, as that is the easiest to predict.
            latent = critics.twins[0].latent(stop_gradient(features), taken)
        error = critics.predictor.error(latent, chosen, wanted.latent, reward, wanted.terminated)
        total += c.recipe.prediction * (weights @ error)
        stats["Losses/Prediction Loss"] = weights @ error
    if spec.branches:
        scores = preference.scores(advantages, scale)
        gap = choices.action_gap(advantages, chosen, scores, batch.action_mask, spec)
        returns += c.recipe.action_gap * gap

    estimates = jnp.stack([each.of(chosen) for each in values])
    value_loss = weights @ ((estimates - returns) ** 2).sum(2).mean(0)
    fit = Fit(estimates.mean(0), returns - estimates.mean(0))
    if statistics.score_unit is not None:
        noise = jnp.sqrt(value_loss)
        stats[_SCORE_UNIT] = choices.typical_difference(
            scores, batch.action_mask, weights, noise, spec
        )
    stats["Losses/Value Loss"] = value_loss
    return total + value_loss, advantages, preference, fit, stats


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
    policy = policy_of(actor, features, action_mask)
    taught = jnp.zeros_like(preference.novelty)
    policy_loss = entropy_loss = jnp.zeros(())
    stats = {}
    if c.teacher:
        teacher, _ = c.teacher(batch.obs, batch.action_mask, c.scalings, batch.memory)
        taught = c.teacher_weight * recipe.taught_choices * probs_of(teacher)[half]
        distance = ((jnp.tanh(policy.mean) - jnp.tanh(teacher.mean[half])) ** 2).sum(1)
        unit = jnp.linalg.norm(scale.spread) / scale.reward
        policy_loss += c.teacher_weight * unit * (weights @ distance)
    if spec.continuous:
        new_action, log_pi = sample_squashed(policy, batch.noise[half])
        _, values = evaluate(stop_gradient(critics.twins), features, new_action)
        advantages = mean_advantages(values)  # beside today's action, and not the stored one
        in_rewards = scale.spread / scale.reward  # from the critics' units to typical rewards
        probs = stop_gradient(probs_of(policy))
        q_of_actor = combined(values, probs, recipe.pessimism) @ in_rewards
        weight = critics.entropy_coefficient(recipe)
        policy_loss += weights @ (stop_gradient(weight) * log_pi[:, 0] - q_of_actor)
        entropy_gap = stop_gradient(weights @ log_pi[:, 0]) + recipe.entropy * spec.continuous
        entropy_loss = -entropy_gap * critics.entropy_weight
        stats["Policy/Continuous Entropy Coeff"] = weight * scale.reward
    if spec.branches:
        log_probs = jnp.hstack(policy.branches)
        logits = (preference.scores(advantages, scale) + taught) / c.temperature(statistics)
        error = choices.policy_error(log_probs, logits, action_mask, spec, recipe.inertia)
        policy_loss += weights @ error
    return policy_loss + entropy_loss, stats | {"Losses/Policy Loss": policy_loss}


def gradient_step(state: TrainState, batch: Minibatch, c: Constants) -> tuple[TrainState, Losses]:
    actor, critics = state.networks
    target = state.target

    # Observations are encoded once for all networks. The gradient goes through that below.
    features, encoder_vjp = jax.vjp(
        lambda body: body.encode(batch.obs, c.scalings, batch.memory)[0], body_of(actor)
    )
    if batch.memory:
        later_features = features[batch.later.obs]
    else:
        later_features, _ = body_of(actor).encode(batch.later.obs, c.scalings)
    if target.successes is not None:
        target = target._replace(successes=jnp.maximum(target.successes, c.successes))
    head = None
    if c.is_greedy:
        head = greedy.head(actor.head, critics, target, c)
    wanted = targets.of(state.networks, target, head, later_features, batch, c.recipe)

    # Follow the scale of the returns, and keep the values of all critics as they are.
    scale = target.scale.including(wanted.returns, batch.rewards, batch.weights, state.adam.count)
    twins, target_twins = (
        tuple(q.rescaled(target.scale, scale) for q in pair)
        for pair in (critics.twins, target.twins)
    )
    state = state._replace(networks=Networks(actor, replace(critics, twins=twins)))
    target = target._replace(twins=target_twins, scale=scale)

    (gradients, feature_gradients), (stats, fit) = jax.grad(loss, (0, 1), has_aux=True)(
        state.networks, features, wanted, target, batch, c
    )
    if c.anchor:
        rate = c.recipe.calibration * c.is_calibrating
        target = target._replace(scale=scale.calibrated(fit, batch.weights, rate))
    if target.score_unit is not None:
        unit = polyak_update(target.score_unit, stats[_SCORE_UNIT], _SCORE_UNIT_RATE)
        target = target._replace(score_unit=unit)
    body_gradients = optax.tree.add(gradients.actor.body, *encoder_vjp(feature_gradients))
    gradients = eqx.tree_at(lambda networks: networks.actor.body, gradients, body_gradients)
    optimizer = optax.adamw(c.learning_rate, weight_decay=c.recipe.weight_decay, mask=_decaying)
    stepped = state.apply_gradients(gradients, optimizer)
    return _after_step(stepped, state.networks, target, c), stats


def _decaying(networks: Networks) -> Networks:
    """Weight decay is for layers, and not for single numbers such as the entropy's weight."""
    mask: Networks = jax.tree.map(lambda leaf: leaf.ndim > 0, networks)
    return mask


def _after_step(
    state: TrainState, before: Networks, target: TargetState, c: Constants
) -> TrainState:
    """Move what no gradient moves."""
    actor, critics = state.networks
    if c.anchor:
        share = jnp.minimum(c.learning_rate * c.recipe.anchor * c.anchor_share, 1)
        actor, critics = warm_start.pulled(state.networks, c.anchor, share)
    actor = optax.tree.where(c.trains_actor, actor, before.actor)

    low, high = (bound / ENTROPY_PACE for bound in _ENTROPY_RANGE)
    critics = replace(critics, entropy_weight=critics.entropy_weight.clip(low, high))

    if not actor.head.spec.continuous:
        rate = c.learning_rate * sparsity.fading(state.adam.count)
        amounts = rate * c.recipe.sparsity, rate * c.recipe.hidden_sparsity
        critics = replace(critics, twins=tuple(sparsity.shrunk(q, *amounts) for q in critics.twins))
    target = target._replace(twins=polyak_update(target.twins, critics.twins, c.tau))
    if c.is_greedy:
        actor, target = greedy.followed(actor, critics, target, c)
    elif target.greedy:
        target = target._replace(greedy=target.greedy._replace(updates=jnp.zeros(())))
    return state._replace(networks=Networks(actor, critics), target=target)
