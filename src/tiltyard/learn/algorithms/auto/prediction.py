"""A critic also predicts its own later latent state, as in MR.Q (Fujimoto et al., 2025).

Only the error of the prediction is used. It teaches the critic how the game works, also in steps
that have no reward.
"""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from tiltyard.nets.layers import Linear

_OUTCOME_WEIGHT = 0.025  # of the reward and the termination, beside the latent state
_LARGEST_REWARD = 10.0


class Predictor(eqx.Module):
    """From a latent state and a discrete action to what follows them."""

    gate: Linear
    layer: Linear

    def __init__(self, rng: np.random.Generator, width: int, choices: int) -> None:
        self.gate = Linear.normal(rng, choices, width, 0)
        self.layer = Linear.normal(rng, width + choices, width + 2, width**-0.5)

    def error(
        self, latent: Array, chosen: Array, next_latent: Array, reward: Array, terminated: Array
    ) -> Array:
        """[n]. `chosen` is one-hot, and `reward` has a size of about 1."""
        predicted = self.layer(jnp.hstack([latent * (1 + self.gate(chosen)), chosen]))
        outcome = jnp.stack([reward.clip(-_LARGEST_REWARD, _LARGEST_REWARD), terminated], axis=1)
        latent_error = ((predicted[:, :-2] - next_latent) ** 2).mean(1)
        outcome_error = ((predicted[:, -2:] - outcome) ** 2).sum(1)
        return latent_error + _OUTCOME_WEIGHT * outcome_error


def outcome_error(layer: Linear, latent: Array, chosen: Array, reward: Array) -> Array:
    """[n]: the cross-entropy of whether a decision wins a reward at once, and whether it loses one.

    In a duel these are the rare moves that decide. A squared error hardly feels a missed one.
    """
    logits = (layer(latent).reshape(len(latent), 2, -1) * chosen[:, None]).sum(2)
    happened = jnp.stack([reward > 0, reward < 0], axis=1).astype(logits.dtype)
    error: Array = optax.sigmoid_binary_cross_entropy(logits, happened).sum(1)
    return error
