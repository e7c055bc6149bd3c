"""From the values of discrete choices to the targets of the critic and of the policy."""

import jax
import jax.numpy as jnp
from jax import Array

from tiltyard.core.specs import ActionSpec

_TIE = 1e-3  # choices whose scores are this close share the first place
_NOISE_SHARE = 0.5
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


def typical_difference(
    scores: Array, action_mask: Array, weights: Array, noise: Array, spec: ActionSpec
) -> Array:
    """[]: between the allowed choices of a branch, as a mean of the batch.

    A move on a board decides much more than one frame of a fast game. In this unit one temperature
    fits both. Where it is best to mix, all choices are worth the same. So it does not fall below a
    share of `noise`, the typical error of a value.
    """
    squares = jnp.zeros(len(scores))
    for start, end in spec.spans:
        squares += scores[:, start:end].var(1, where=action_mask[:, start:end]) / len(spec.spans)
    spread = jnp.sqrt(weights @ jnp.nan_to_num(squares))
    return jnp.maximum(spread, _NOISE_SHARE * noise + _TIE)


def policy_error(
    log_probs: Array, wanted_logits: Array, action_mask: Array, spec: ActionSpec, inertia: float
) -> Array:
    """[n]: the cross-entropy to a policy that has moved some of the way to `wanted_logits`.

    Its gradient does not vanish once a branch is sure of the wrong choice.
    """
    present = jax.lax.stop_gradient(log_probs).clip(_LEAST_LOG_PROB)
    logits = inertia * present + (1 - inertia) * wanted_logits
    return -(_softmax(logits, action_mask, spec) * log_probs).sum(1)


def _softmax(logits: Array, action_mask: Array, spec: ActionSpec) -> Array:
    """Within each branch."""
    spans = [slice(start, end) for start, end in spec.spans]
    return jnp.hstack([jax.nn.softmax(logits[:, s], where=action_mask[:, s]) for s in spans])
