"""A slow copy of the policy, to which the policy is drawn in self-play.

Two sides that each take the best reply go round in circles. Small steps from a magnet that follows
slowly converge instead, also where the best play is to mix. This is magnetic mirror descent.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.learn.optimization import polyak_update
from tiltyard.nets.layers import parameter
from tiltyard.nets.models import Actor


class Magnet(NamedTuple):
    """A running mean of the actor's weights."""

    actor: Actor
    updates: Array

    @classmethod
    def of(cls, actor: Actor) -> Self:
        return cls(actor, parameter(np.zeros(())))

    def following(self, actor: Actor, rate: float) -> Self:
        """The first update makes it a copy, also in a run that turns to self-play later."""
        share = jnp.where(self.updates > 0, rate, 1)
        return type(self)(polyak_update(self.actor, actor, share), self.updates + 1)
