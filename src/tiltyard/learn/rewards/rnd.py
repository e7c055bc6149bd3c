"""Random network distillation: a reward for observations that have seldom been seen.

One network learns to copy another that stays random, and does so worst where it had no practice.
"""

import numpy as np
from jax import Array

from tiltyard.core.steps import Ints, Observations
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.optimization import Losses, TrainState
from tiltyard.learn.rewards.base import Constants, Signal
from tiltyard.nets.body import Body


class RND(Signal):
    """Rewards the error of the predictor."""

    def model(self, rng: np.random.Generator) -> TrainState:
        return TrainState.create(self._body(rng), target=self._body(rng))

    def inputs(self, table: Table, rows: Ints) -> Observations:
        return table.observations(rows)

    @staticmethod
    def reward(state: TrainState, inputs: Observations, c: Constants) -> Array:
        copy, original = (body(inputs, c.scalings)[0] for body in (state.networks, state.target))
        error: Array = ((copy - original) ** 2).sum(1)
        return error

    @staticmethod
    def step(state: TrainState, batch: Observations, c: Constants) -> tuple[TrainState, Losses]:
        def loss(predictor: Body) -> tuple[Array, Losses]:
            error = RND.reward(state._replace(networks=predictor), batch, c).mean()
            return error, {"Losses/RND Loss": error}

        return state.minimize(loss, c.learning_rate)
