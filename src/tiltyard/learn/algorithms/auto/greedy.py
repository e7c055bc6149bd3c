"""With only discrete actions, the target critic is the policy.

An actor that learns to follow the critic adds errors of its own, and costs a third of an update.
"""

import equinox as eqx
import jax.numpy as jnp

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.trainers import AutoSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.learn.algorithms.auto.constants import Constants
from tiltyard.learn.algorithms.auto.critic import Values
from tiltyard.learn.algorithms.auto.networks import Critics, Preference, TargetState
from tiltyard.nets.heads import ActionHead
from tiltyard.nets.layers import Linear
from tiltyard.nets.models import Actor


def suits(spec: BehaviorSpec, settings: BehaviorSettings) -> bool:
    """Values from images, or of rewards that a network gives, change too fast for it.

    A greedy policy then walks in circles, where an actor that follows slowly still mixes.
    """
    hyper = settings.hyperparameters
    assert isinstance(hyper, AutoSettings)
    has_same_layers = hyper.critic_units == settings.network_settings.hidden_units
    has_images = any(len(sensor.shape) == 3 for sensor in spec.observations)
    has_other_rewards = list(settings.reward_signals.active) != ["extrinsic"]
    return has_same_layers and not (spec.actions.continuous or has_images or has_other_rewards)


def head(like: ActionHead, critics: Critics, target: TargetState, c: Constants) -> ActionHead:
    """From the target critic's latent state to the softmax of its scores.

    Scores are linear in the outputs, so a layer's weights are scored as its outputs would be.
    """

    def as_values(layer: Linear | None) -> Values:
        assert layer
        return Values.dueling(jnp.vstack([layer.weight, layer.bias]), like.spec)

    preference = Preference.of(as_values(critics.novelty), c.novelty_weight(target), c.recipe)
    scores = preference.scores(as_values(target.twins[0].head).advantages, target.scale)
    rows = scores / c.temperature(target)
    branches = tuple(
        Linear(rows[:-1, start:end], rows[-1, start:end]) for start, end in like.spec.spans
    )
    result: ActionHead = eqx.tree_at(lambda each: each.branches, like, branches)
    return result


def actor(like: Actor, critics: Critics, target: TargetState, c: Constants) -> Actor:
    """It keeps the encoder and the memory of `like`, which the critic shares."""
    layers = target.twins[0].stack, head(like.head, critics, target, c)
    result: Actor = eqx.tree_at(lambda each: (each.body.stack, each.head), like, layers)
    return result
