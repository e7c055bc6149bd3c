"""Correcting PPO for steps that older weights have played, as in Hilton et al. (2021).

PPO clips its ratio around the policy that played, which would pull a learner that has moved on
back to it. Here the clip is around the learner's own policy, and each advantage is weighted by how
much likelier that is to take the action.

A trajectory that spans an update lags on one machine too. There PPO stays as it is in ML-Agents,
because this helps on some tasks and harms others (docs/cluster.md).
"""

from typing import Any

import numpy as np
from jax import Array

from tiltyard.core.steps import Floats, Ints
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.jit import compiled
from tiltyard.learn.optimization import padded_pieces
from tiltyard.nets.memory import Memory
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scalings

DISREGARDED = np.float32(1e9)  # as a log-probability, it gives a decision the weight 0
_MOST_WEIGHT = 2.0


def reweight(
    actor: Actor, scalings: Scalings, table: Table, rows: Ints, per_call: int
) -> tuple[Floats, Floats]:
    """This actor's log-probabilities, and the importance weights, shaped as `table.log_prob`."""
    log_prob = table.log_prob.copy()
    for piece, count in padded_pieces(rows, per_call):
        obs = table.observations(piece)
        memory = Memory.starting_with(table.memory[piece][None])
        new = _log_prob(actor, obs, table.action_mask[piece], scalings, memory, table.action[piece])
        log_prob[piece[:count]] = np.asarray(new)[:count]
    weights = np.ones_like(log_prob)
    weights[rows] = np.minimum(np.exp(log_prob[rows] - table.log_prob[rows]), _MOST_WEIGHT)
    return log_prob, weights


@compiled
def _log_prob(
    actor: Actor, obs: Any, action_mask: Array, scalings: Scalings, memory: Memory, action: Array
) -> Array:
    distribution, _ = actor(obs, action_mask, scalings, memory)
    return distribution.log_prob(action)
