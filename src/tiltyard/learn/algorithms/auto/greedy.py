"""With only discrete actions, the policy is the critic's.

An actor that learns to follow the critic adds errors of its own, and costs a third of an update.

Single updates change many of that policy's choices. In training this explores, and corrects wrong
values at once. But a running mean of its weights plays better, so that is the exported actor.
"""

import equinox as eqx
import jax.numpy as jnp

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.trainers import AutoSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.learn.algorithms.auto.constants import Constants
from tiltyard.learn.algorithms.auto.critic import Values
from tiltyard.learn.algorithms.auto.networks import Critics, Greedy, Preference, TargetState
from tiltyard.learn.optimization import polyak_update
from tiltyard.nets.heads import ActionHead
from tiltyard.nets.layers import Linear
from tiltyard.nets.models import Actor

_LONGEST_WINDOW = 500  # updates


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


def followed(
    actor: Actor, critics: Critics, target: TargetState, c: Constants
) -> tuple[Actor, TargetState]:
    """After an update: the actor as the running mean of the critic's policies, and the newest.

    The mean's window grows from one update, so that nothing is left of a trained actor's weights.
    """
    assert target.greedy
    window = jnp.minimum(1 + c.recipe.averaged * target.greedy.updates, _LONGEST_WINDOW)
    policy = Greedy(head(actor.head, critics, target, c), target.greedy.updates + 1)
    share = c.trains_actor * (1 - c.anchor_share) ** 2 / window  # early in a warm start, slowly
    mean = polyak_update(_layers(actor), (target.twins[0].stack, policy.head), share)
    return eqx.tree_at(_layers, actor, mean), target._replace(greedy=policy)


def has_played(target: TargetState) -> bool:
    """Whether the actor is the mean of the critic's policies, and was not trained by itself."""
    return bool(target.greedy and target.greedy.updates)


def newest(actor: Actor, target: TargetState) -> Actor:
    """The critic's policy if it has one, with the encoder and the memory that both share."""
    if not (target.greedy and has_played(target)):
        return actor
    result: Actor = eqx.tree_at(_layers, actor, (target.twins[0].stack, target.greedy.head))
    return result


def _layers(actor: Actor) -> tuple[object, ActionHead]:
    return actor.body.stack, actor.head
