"""What an algorithm is. To add one, subclass `Algorithm` and see docs/contributing.md."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Floats, Ints
from tiltyard.learn.agent_tracker import Records
from tiltyard.learn.buffers.base import BaseBuffer
from tiltyard.learn.buffers.replay import ReplayBuffer
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.optimization import Stats, TrainState, scheduled
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scalings

NON_EPISODIC = ("curiosity", "rnd")  # reward signals whose return goes on past a termination

InBackground = Callable[[Callable[[], tuple[TrainState, Stats]]], object]
"""Takes the training of a critic, which may go on after its update has returned."""


class Networks(NamedTuple):
    """All weights that an algorithm trains. Only the actor is exported."""

    actor: Actor
    critic: Any


class UpdateJob(NamedTuple):
    """The data of one update. Its table is a copy, so the update can run beside the game."""

    table: Table
    rows: Ints  # the decisions to learn from; each has a next row
    batches: Ints  # [minibatch, time, sequence] of them, padded with NO_ROW
    signal_batches: Ints  # [minibatch, sample] of them, for the reward models
    cloning_runs: int  # how often behavioral cloning follows
    fits_values_first: bool = False  # on-policy: the critic has learned from other rewards
    # Of a replay buffer, when the job was drawn:
    buffered: int = 0  # steps
    successes: int = 0  # counted while they are rare
    jumps: bool = False  # whether one step changes much of the observations


class UpdateContext(NamedTuple):
    """What an update needs besides its data and the weights."""

    scalings: Scalings
    step: int
    rng: np.random.Generator
    stop: threading.Event
    policy_lags: bool = False  # the steps were played on a cluster, with older weights
    in_background: InBackground | None = None


class Algorithm(ABC):
    """Owns a buffer, and says when and how to update. The weights only pass through it."""

    buffer: BaseBuffer
    backlog: int
    """How many records may wait to be stored, with updates still coming on time."""
    saved_buffer: ReplayBuffer | None = None
    """The buffer, if it is saved with each checkpoint."""

    def __init__(self, spec: BehaviorSpec, settings: BehaviorSettings) -> None:
        self._spec = spec
        self._settings = settings
        self.update_clock: list[float] = []  # the steps up to which a replay buffer was learned

    @abstractmethod
    def initial_state(self, rng: np.random.Generator) -> TrainState:
        """Untrained `Networks`, with their optimizer."""

    @abstractmethod
    def next_update(self, step: int, rng: np.random.Generator) -> UpdateJob | None:
        """The data of the update that is due at this step, if one is."""

    @abstractmethod
    def update(
        self,
        state: TrainState,
        job: UpdateJob,
        rewards: Mapping[str, Floats],
        context: UpdateContext,
    ) -> tuple[TrainState, Stats]:
        """Learn from `job`. For each signal, `rewards` is [rows of the job's table]."""

    # An algorithm overrides only those of the following that it needs.

    def add(self, records: Records) -> None:
        """Put the agents' records into the buffer."""
        self.buffer.add(records)

    def go_on_from(self, state: TrainState) -> None:  # noqa: B027
        """Called once a checkpoint, and any buffer that was saved with it, have been loaded."""

    def behavior_policy(self, state: TrainState) -> Actor:
        """The actor that plays in training."""
        networks: Networks = state.networks
        return networks.actor

    def warmup_job(self) -> UpdateJob | None:
        """Dummy data with the shapes of a real update, to compile it while the game plays."""
        return None

    def game_steps_to_first_update(self) -> float:
        """About how many there are, if updates are too frequent for the game to wait for one."""
        return math.inf

    def sample_update(self, rng: np.random.Generator) -> UpdateJob | None:
        """The data of an update that is not due, for `fill_idle_time`."""
        return None

    def recent_values(self, state: TrainState, scalings: Scalings) -> Stats:
        """Value estimates of the latest steps, for a summary period without an update."""
        return {}

    def ez_greedy_share(self, step: int) -> float:
        """The share of decisions that `EzGreedy` replaces. If it starts at 0, it stays there."""
        return 0.0

    def add_demonstrations(self, demos: Table) -> None:  # noqa: B027
        """Called once, if GAIL or behavioral cloning has demonstrations."""

    def begin_lesson(self) -> None:  # noqa: B027
        """Called when the parameters of the game change."""

    def cool_down(self, step: int, steps: int) -> int:
        """Called when the run chooses to end. Returns how many of `steps` more it needs."""
        return 0

    def with_policy_of(self, earlier: Networks, updated: Networks) -> Networks:
        """While a teacher teaches the policy: what counts of an update."""
        return updated._replace(actor=earlier.actor)

    def hold_on_to(self, actor: Actor, step: int) -> None:  # noqa: B027
        """Called when the teacher has finished, with the policy that it has taught."""

    def let_go(self) -> None:  # noqa: B027
        """Called when the agent earns more than that policy did."""

    def forget_rewards(self, keep: int, state: TrainState) -> None:  # noqa: B027
        """Called if only the newest `keep` records have the rewards that the game gives now."""


class ReplayAlgorithm(Algorithm):
    """An algorithm with a replay buffer, whose critics have an output for each reward signal."""

    buffer: ReplayBuffer

    def __init__(self, spec: BehaviorSpec, settings: BehaviorSettings, capacity: int) -> None:
        super().__init__(spec, settings)
        self.buffer = ReplayBuffer(spec, capacity, settings.network_settings.memory_size)
        self._signals = dict(sorted(settings.reward_signals.active.items()))
        self._gammas = np.array([signal.gamma for signal in self._signals.values()], np.float32)
        self._episodic = np.array([name not in NON_EPISODIC for name in self._signals])

    def forget_rewards(self, keep: int, state: TrainState) -> None:
        if self.buffer.size > keep:
            self.buffer.start_over(keep)
            self.update_clock = []
            self.go_on_from(state)

    def _learning_rate(self, step: int) -> float:
        hyper = self._settings.hyperparameters
        progress = step / self._settings.max_steps
        return scheduled(hyper.learning_rate_schedule, hyper.learning_rate, progress)
