"""An L1 penalty on the weights of a critic, so that each unit reads only a few inputs.

Most values of a board or of a fan of rays say nothing about the next choice. With dense weights, a
critic uses them to learn its steps by heart.
"""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from tiltyard.learn.algorithms.auto.critic import QNetwork
from tiltyard.nets.layers import Linear

_UPDATES = 10_000  # after which the penalty falls as their root, like the noise of an estimate


def fading(updates: Array) -> Array:
    """The share of the first penalty that is left."""
    return 1 / jnp.sqrt(1 + updates / _UPDATES)


def shrunk(critic: QNetwork, first: Array, hidden: Array) -> QNetwork:
    """Soft thresholding: each weight moves towards 0 by its layer's amount, and stops there.

    Adam's steps have a size of up to the learning rate, so only a steady gradient outgrows it.
    """
    layers = []
    for index, layer in enumerate(critic.stack.layers):
        amount = hidden if index else first
        layers.append(Linear(layer.weight - layer.weight.clip(-amount, amount), layer.bias))
    result: QNetwork = eqx.tree_at(lambda q: q.stack.layers, critic, tuple(layers))
    return result
