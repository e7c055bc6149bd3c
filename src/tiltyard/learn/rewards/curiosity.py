"""Curiosity: a reward for outcomes that the agent cannot yet predict.

They are predicted as features, which are learned by guessing the action between two observations.
So the features leave out whatever the agent cannot affect.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Ints
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.optimization import Losses, TrainState
from tiltyard.learn.rewards.base import Constants, Signal
from tiltyard.nets.body import Body
from tiltyard.nets.heads import ACTION_RANGE
from tiltyard.nets.layers import Linear
from tiltyard.nets.normalizer import Scalings

_HIDDEN = 256


class Transitions(NamedTuple):
    """n decisions and their outcomes."""

    obs: Any
    next_obs: Any
    action: Any  # the continuous values, then the branches one-hot


class Models(eqx.Module):
    """The encoder, the inverse model and the forward model of ICM (Pathak et al., 2017)."""

    features: Body
    inverse: tuple[Linear, Linear]
    forward: tuple[Linear, Linear]
    spec: ActionSpec = eqx.field(static=True)

    def errors(self, batch: Transitions, scalings: Scalings) -> tuple[Array, Array]:
        """For each row, the errors of the forward and the inverse model."""
        before, after = (self.features(obs, scalings)[0] for obs in (batch.obs, batch.next_obs))
        forward = 0.5 * ((_apply(self.forward, before, batch.action) - after) ** 2).sum(1)
        guess, size = _apply(self.inverse, before, after), self.spec.continuous
        inverse = ((guess - batch.action)[:, :size] ** 2).sum(1)
        for start, end in self.spec.spans:
            branch = slice(size + start, size + end)
            inverse -= (jax.nn.log_softmax(guess[:, branch]) * batch.action[:, branch]).sum(1)
        return forward, inverse


def _apply(layers: tuple[Linear, Linear], *inputs: Array) -> Array:
    return layers[1](jax.nn.swish(layers[0](jnp.hstack(inputs))))


def loss(models: Models, batch: Transitions, scalings: Scalings) -> tuple[Array, Losses]:
    forward, inverse = (error.mean() for error in models.errors(batch, scalings))
    losses = {"Losses/Curiosity Forward Loss": forward, "Losses/Curiosity Inverse Loss": inverse}
    return 10 * (0.2 * forward + 0.8 * inverse), losses


class Curiosity(Signal):
    """Rewards the error of the forward model."""

    def model(self, rng: np.random.Generator) -> TrainState:
        def layers(inputs: int, outputs: int) -> tuple[Linear, Linear]:
            return Linear.he(rng, inputs, _HIDDEN), Linear.xavier(rng, _HIDDEN, outputs)

        body, spec = self._body(rng), self._spec.actions
        width, actions = body.width, spec.continuous + spec.choices
        return TrainState.create(
            Models(body, layers(2 * width, actions), layers(width + actions, width), spec)
        )

    def inputs(self, table: Table, rows: Ints) -> Transitions:
        continuous, chosen = self._actions(table, rows)
        # On the scale of the samples, as in ML-Agents, so that a tuned `strength` carries over.
        action = np.concatenate([continuous * (1 if self._squashed else ACTION_RANGE), chosen], -1)
        return Transitions(table.observations(rows), table.observations(table.next[rows]), action)

    @staticmethod
    def reward(state: TrainState, inputs: Transitions, c: Constants) -> Array:
        """At most 1 once the strength is applied, and nothing until the models have state."""
        prediction_error, _ = state.networks.errors(inputs, c.scalings)
        return jnp.where(
            state.adam.count > 0, jnp.minimum(prediction_error, 1 / jnp.abs(c.strength)), 0
        )

    @staticmethod
    def step(state: TrainState, batch: Transitions, c: Constants) -> tuple[TrainState, Losses]:
        return state.minimize(lambda models: loss(models, batch, c.scalings), c.learning_rate)
