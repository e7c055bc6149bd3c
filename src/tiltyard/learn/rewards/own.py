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
from tiltyard.learn.rewards.base import Constants, Learned, Signal
from tiltyard.learn.rewards.curiosity import Transitions
from tiltyard.nets.own import Own, floats, result_shape
from tiltyard.nets.vision import as_floats


class OwnSignal(Signal):
    def __init__(
        self, name: str, spec: BehaviorSpec, behavior: BehaviorSettings, settings: OwnSignalSettings
    ) -> None:
        super().__init__(spec, behavior, settings)
        self._name, self._code = name, settings

    def model(self, rng: np.random.Generator) -> TrainState:
        shapes, actions = [s.shape for s in self._spec.observations], self._spec.actions
        width, obs = actions.continuous + actions.choices, list(map(floats, shapes))
        own = Own(rng, self._code, shapes, width)
        for name in ["reward", *["loss"] * hasattr(own.module, "loss")]:
            method = getattr(own.module, name, None)
            if not method or result_shape(self._code, method, obs, floats([width]), obs) != ():
                raise ConfigError(
                    f"{self._code.use} needs a method {name}(obs, action, next_obs) that returns "
                    "one number"
                )
        return TrainState.fresh(own)

    def inputs(self, table: Table, rows: Ints) -> Transitions:
        action = np.concatenate(self._actions(table, rows), -1)
        return Transitions(table.observations(rows), table.observations(table.next[rows]), action)

    def learn(
        self, learned: Learned, job: UpdateJob, context: UpdateContext
    ) -> tuple[Learned, Stats]:
        if not hasattr(learned.model.networks.module, "loss"):
            return learned._replace(normalizers=self._moments(learned, job)), {}
        learned, stats = super().learn(learned, job, context)
        return learned, {f"Losses/{self._name.capitalize()} Loss": x for x in stats.values()}

    @staticmethod
    def reward(state: TrainState, inputs: Transitions, c: Constants) -> Array:
        return _for_each(state.networks.module.reward, inputs, c)

    @staticmethod
    def step(state: TrainState, batch: Transitions, c: Constants) -> tuple[TrainState, Losses]:
        def loss(own: Own) -> tuple[Array, Losses]:
            mean = _for_each(own.module.loss, batch, c).mean()
            return mean, {"loss": mean}

        return state.apply_gradients(loss, c.learning_rate)


def _for_each(method: Any, batch: Transitions, c: Constants) -> Array:
    before, after = (
        [scale(x) if scale else as_floats(x) for x, scale in zip(obs, c.scalings, strict=True)]
        for obs in (batch.obs, batch.next_obs)
    )
    results: Array = jax.vmap(method)(before, batch.action, after)
    return results
