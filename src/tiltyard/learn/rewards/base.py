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
from tiltyard.learn.optimization import Losses, Stats, TrainState
from tiltyard.learn.policy import padded
from tiltyard.nets.body import Body
from tiltyard.nets.heads import for_game, one_hot
from tiltyard.nets.normalizer import Normalizers, Scalings, including, normalizers, scalings

_MOST_ROWS, _MOST_BATCHES = 1024, 16  # in one compiled call


class SignalState(NamedTuple):
    """All that one reward signal has state."""

    model: TrainState
    normalizers: Normalizers


class Constants(NamedTuple):
    """What is the same for all minibatches of an update."""

    scalings: Scalings
    learning_rate: float
    strength: float


class Signal(ABC):
    """A subclass says what its model is, what it sees, and how it rewards and learns."""

    follows_the_policy: ClassVar[bool] = True  # its normalizers count the agents' observations

    def __init__(
        self, spec: BehaviorSpec, behavior: BehaviorSettings, settings: LearnedSignal
    ) -> None:
        self._spec, self._settings = spec, settings
        self._squashed = behavior.traits.squashed_actions
        size = defaults.batch_size(spec, behavior)
        self._per_call = optimization.batches_per_call(
            spec, settings.network_settings, 2 * size, _MOST_BATCHES
        )

    @abstractmethod
    def model(self, rng: np.random.Generator) -> TrainState:
        """Untrained."""

    @abstractmethod
    def inputs(self, table: Table, rows: Ints) -> Any:
        """What `reward` needs of these rows, as a tree of arrays that start with their shape."""

    def minibatches(self, table: Table, rows: Ints, rng: np.random.Generator) -> Any:
        """What `step` needs of these rows, which are [minibatch, sample]."""
        return self.inputs(table, rows)

    @staticmethod
    @abstractmethod
    def reward(state: TrainState, inputs: Any, c: Constants) -> Array:
        """[n] rewards, before the strength is applied."""

    @staticmethod
    @abstractmethod
    def step(state: TrainState, batch: Any, c: Constants) -> tuple[TrainState, Losses]:
        """One gradient step."""

    def initial_state(self, rng: np.random.Generator) -> SignalState:
        wanted = self._settings.network_settings.normalize
        return SignalState(self.model(rng), normalizers(self._spec.observations, wanted))

    def rewards(self, state: SignalState, table: Table, rows: Ints) -> Floats:
        """For all rows of the table; 0 for any but `rows`."""
        result = np.zeros(len(table.next), np.float32)
        constants = self._constants(state.normalizers)
        per_call = min(optimization.rows_per_call(self._spec), _MOST_ROWS, padded(len(rows)))
        for piece, count in optimization.padded_pieces(rows, per_call):
            rewards = _reward(self.reward, state.model, self.inputs(table, piece), constants)
            result[piece[:count]] = np.asarray(rewards)[:count]
        return result

    def update(
        self, state: SignalState, job: UpdateJob, context: UpdateContext
    ) -> tuple[SignalState, Stats]:
        moments = self._moments(state, job)
        model, stats = optimization.run_minibatches(
            self.step,
            state.model,
            batches=job.signal_batches,
            gather=partial(self.minibatches, job.table, rng=context.rng),
            constants=self._constants(moments),
            per_call=self._per_call,
            stop=context.stop,
        )
        return SignalState(model, moments), stats

    def _moments(self, state: SignalState, job: UpdateJob) -> Normalizers:
        if not self.follows_the_policy:
            return state.normalizers
        return including(state.normalizers, job.table.obs, job.rows)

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
