"""An L1 penalty on the first layer of a critic, so that each unit reads only a few inputs.

Most values of a board or of a fan of rays say nothing about the next choice. With dense weights, a
critic uses them to learn its steps by heart.
"""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from tiltyard.learn.algorithms.auto.critic import QNetwork

_UPDATES = 10_000  # after which the penalty falls as their root, like the noise of an estimate


def penalty(first: float, updates: Array) -> Array:
    """As a share of Adam's step: a weight grows only if its gradient is steadier than this."""
    return first / jnp.sqrt(1 + updates / _UPDATES)


def shrunk(critic: QNetwork, amount: Array) -> QNetwork:
    """Soft thresholding: each weight moves towards 0 by `amount`, and stops there."""
    result: QNetwork = eqx.tree_at(
        lambda q: q.stack.layers[0].weight,
        critic,
        replace_fn=lambda weight: weight - weight.clip(-amount, amount),
    )
    return result
