"""From the values of discrete choices to the targets of the critic and of the policy."""

import jax
import jax.numpy as jnp
from jax import Array

from tiltyard.core.specs import ActionSpec
from tiltyard.learn.algorithms.auto.recipe import Recipe

_TIE = 1e-3  # choices whose scores are this close share the first place
_LARGEST_GAP = 0.5  # in standard deviations of the return
_LEAST_LOG_PROB = -4.0  # that the target keeps; from a lower one a choice comes back too slowly


def action_gap(
    advantages: Array, chosen: Array, scores: Array, action_mask: Array, spec: ActionSpec
) -> Array:
    """[n, signals]: by how much the chosen action is worse than the one with the best scores.

    Adding a share of it to the critic's target is advantage learning (Bellemare et al., 2016). The
    best action keeps its value, and the others move away from it.
    """
    best = _softmax(scores / _TIE, action_mask, spec)
    return (advantages * (chosen - best)[:, None]).sum(2).clip(-_LARGEST_GAP, 0)


def policy_error(
    log_probs: Array, scores: Array, action_mask: Array, spec: ActionSpec, recipe: Recipe
) -> Array:
    """[n]: the cross-entropy to a policy that has moved a little towards the best scores.

    Its gradient does not vanish once a branch is sure of the wrong choice.
    """
    present = jax.lax.stop_gradient(log_probs).clip(_LEAST_LOG_PROB)
    logits = recipe.inertia * present + (1 - recipe.inertia) * scores / recipe.temperature
    return -(_softmax(logits, action_mask, spec) * log_probs).sum(1)


def _softmax(logits: Array, action_mask: Array, spec: ActionSpec) -> Array:
    """Within each branch."""
    spans = [slice(start, end) for start, end in spec.spans]
    return jnp.hstack([jax.nn.softmax(logits[:, s], where=action_mask[:, s]) for s in spans])
