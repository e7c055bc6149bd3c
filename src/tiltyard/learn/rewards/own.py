"""A reward signal of the user's. See docs/extending.md."""

from typing import Any

import jax
import numpy as np
from jax import Array

from tiltyard.config.behavior import BehaviorSettings, OwnSignalSettings
from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Ints
from tiltyard.learn.algorithms.base import UpdateContext, UpdateJob
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.optimization import Losses, Stats, TrainState
from tiltyard.learn.rewards.base import Constants, Signal, SignalState
from tiltyard.learn.rewards.curiosity import Transitions
from tiltyard.nets.own import Own, floats, result_shape
from tiltyard.nets.vision import as_floats


class OwnSignal(Signal):
    """Calls the `reward` of the user's module, and trains it if it has a `loss`."""

    def __init__(
        self, name: str, spec: BehaviorSpec, behavior: BehaviorSettings, settings: OwnSignalSettings
    ) -> None:
        super().__init__(spec, behavior, settings)
        self._name, self._code = name, settings

    def model(self, rng: np.random.Generator) -> TrainState:
        shapes = [sensor.shape for sensor in self._spec.observations]
        obs = [floats(shape) for shape in shapes]
        width = self._spec.actions.continuous + self._spec.actions.choices
        own = Own(rng, self._code, shapes, width)
        for name in ["reward", "loss"] if hasattr(own.module, "loss") else ["reward"]:
            method = getattr(own.module, name, None)
            if not method or result_shape(self._code, method, obs, floats([width]), obs) != ():
                raise ConfigError(
                    f"{self._code.use} needs a method {name}(obs, action, next_obs) that returns "
                    "one number"
                )
        return TrainState.create(own)

    def inputs(self, table: Table, rows: Ints) -> Transitions:
        action = np.concatenate(self._actions(table, rows), -1)
        return Transitions(table.observations(rows), table.observations(table.next[rows]), action)

    def update(
        self, state: SignalState, job: UpdateJob, context: UpdateContext
    ) -> tuple[SignalState, Stats]:
        if not hasattr(state.model.networks.module, "loss"):
            return state._replace(normalizers=self._moments(state, job)), {}
        state, stats = super().update(state, job, context)
        return state, {f"Losses/{self._name.capitalize()} Loss": x for x in stats.values()}

    @staticmethod
    def reward(state: TrainState, inputs: Transitions, c: Constants) -> Array:
        return _for_each(state.networks.module.reward, inputs, c)

    @staticmethod
    def step(state: TrainState, batch: Transitions, c: Constants) -> tuple[TrainState, Losses]:
        def loss(own: Own) -> tuple[Array, Losses]:
            mean = _for_each(own.module.loss, batch, c).mean()
            return mean, {"loss": mean}

        return state.minimize(loss, c.learning_rate)


def _for_each(method: Any, batch: Transitions, c: Constants) -> Array:
    before, after = (
        [scale(x) if scale else as_floats(x) for x, scale in zip(obs, c.scalings, strict=True)]
        for obs in (batch.obs, batch.next_obs)
    )
    results: Array = jax.vmap(method)(before, batch.action, after)
    return results
