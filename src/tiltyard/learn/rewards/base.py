"""What the learned reward signals have in common."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jax import Array

from tiltyard.config.behavior import BehaviorSettings, LearnedSignal
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Floats, Ints
from tiltyard.learn import optimization
from tiltyard.learn.algorithms.auto import defaults
from tiltyard.learn.algorithms.base import UpdateContext, UpdateJob
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.jit import compiled
from tiltyard.learn.optimization import Descent, Losses, Stats, TrainState
from tiltyard.learn.policy import padded
from tiltyard.nets.body import Body
from tiltyard.nets.heads import for_game, one_hot
from tiltyard.nets.normalizer import Normalizers, Scalings, including, normalizers, scalings

_MOST_ROWS, _MOST_BATCHES = 1024, 16  # in one compiled call


class Learned(NamedTuple):
    model: TrainState
    normalizers: Normalizers


class Constants(NamedTuple):
    scalings: Scalings
    learning_rate: float
    strength: float


class Signal(ABC):
    """A subclass says what its model is, what it sees, and how it rewards and learns."""

    follows_the_policy: ClassVar[bool] = True  # with its normaliser

    def __init__(
        self, spec: BehaviorSpec, behavior: BehaviorSettings, settings: LearnedSignal
    ) -> None:
        self._spec, self._settings = spec, settings
        self._squashed = behavior.traits.squashed_actions
        size = defaults.batch_size(spec, behavior)
        at_once = optimization.batches_per_call(
            spec, settings.network_settings, 2 * size, _MOST_BATCHES
        )
        self._descent = Descent(self.step, at_once)

    @abstractmethod
    def model(self, rng: np.random.Generator) -> TrainState: ...

    @abstractmethod
    def inputs(self, table: Table, rows: Ints) -> Any: ...

    def minibatches(self, table: Table, rows: Ints, rng: np.random.Generator) -> Any:
        return self.inputs(table, rows)

    @staticmethod
    @abstractmethod
    def reward(state: TrainState, inputs: Any, c: Constants) -> Array:
        """Before its strength is applied."""

    @staticmethod
    @abstractmethod
    def step(state: TrainState, batch: Any, c: Constants) -> tuple[TrainState, Losses]: ...

    def initial(self, rng: np.random.Generator) -> Learned:
        wanted = self._settings.network_settings.normalize
        return Learned(self.model(rng), normalizers(self._spec.observations, wanted))

    def rewards(self, learned: Learned, table: Table, rows: Ints) -> Floats:
        """For all rows of the table; 0 for any but `rows`."""
        result, c = np.zeros(len(table.next), np.float32), self._constants(learned.normalizers)
        chunk = min(optimization.rows_per_call(self._spec), _MOST_ROWS, padded(len(rows)))
        for start in range(0, len(rows), chunk):
            loss_mask = rows[start : start + chunk]
            inputs = self.inputs(table, np.resize(loss_mask, chunk))
            result[loss_mask] = np.asarray(_reward(self.reward, learned.model, inputs, c))[
                : len(loss_mask)
            ]
        return result

    def learn(
        self, learned: Learned, job: UpdateJob, context: UpdateContext
    ) -> tuple[Learned, Stats]:
        moments = self._moments(learned, job)
        gather = partial(self.minibatches, job.table, rng=context.rng)
        model, stats = self._descent.run(
            learned.model, self._constants(moments), job.signal_batches, gather, context.stop
        )
        return Learned(model, moments), stats

    def _moments(self, learned: Learned, job: UpdateJob) -> Normalizers:
        if not self.follows_the_policy:
            return learned.normalizers
        return including(learned.normalizers, job.table.obs, job.rows)

    def _body(self, rng: np.random.Generator, extra: int = 0) -> Body:
        without_memory = self._settings.network_settings.model_copy(update={"memory": None})
        return Body(rng, self._spec.observations, without_memory, extra)

    def _actions(self, table: Table, rows: Ints) -> tuple[Floats, Floats]:
        """The continuous ones as the game received them, and the branches one-hot."""
        action, spec = table.action.take(rows, axis=0), self._spec.actions
        return for_game(action[..., : spec.continuous], self._squashed), one_hot(action, spec)

    def _constants(self, moments: Normalizers) -> Constants:
        return Constants(scalings(moments), self._settings.learning_rate, self._settings.strength)


@partial(compiled, static_argnums=0)
def _reward(reward: Any, state: TrainState, inputs: Any, c: Constants) -> Array:
    result: Array = reward(state, inputs, c)
    return result
