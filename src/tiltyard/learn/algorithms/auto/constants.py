"""The numbers that a gradient step of `auto` is given."""

import equinox as eqx
from jax import Array

from tiltyard.learn.algorithms.auto import novelty
from tiltyard.learn.algorithms.auto.networks import TargetState
from tiltyard.learn.algorithms.auto.recipe import Recipe
from tiltyard.learn.algorithms.base import Networks
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scalings


class Constants(eqx.Module):
    """What is the same for all minibatches of an update."""

    scalings: Scalings
    learning_rate: float
    tau: float
    successes: float
    progress: float
    trains_actor: bool
    anchor: Networks | None  # the weights that a warm start began with
    anchor_share: float
    is_calibrating: bool
    teacher: Actor | None  # and its policy
    teacher_weight: float
    recipe: Recipe
    is_greedy: bool = eqx.field(static=True)  # the actor is then a copy of the target critic

    def novelty_weight(self, statistics: TargetState) -> Array:
        assert statistics.successes is not None
        return novelty.weight(statistics.successes, self.progress) * self.recipe.novelty

    def temperature(self, statistics: TargetState) -> Array | float:
        """Of the policy over discrete choices, in standard deviations of the return."""
        unit = 1.0 if statistics.score_unit is None else statistics.score_unit
        return self.recipe.temperature * unit
