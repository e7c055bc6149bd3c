"""What a learner asks of PPO, POCA, SAC and auto."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from tiltyard.core.steps import Floats, Ints
from tiltyard.learn.buffers.rollout import BaseBuffer
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.optimization import Stats, TrainState
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scalings

ENDLESS = ("curiosity", "rnd")  # reward signals whose future goes on past a death


class Networks(NamedTuple):
    actor: Actor
    critic: Any


class UpdateJob(NamedTuple):
    """One update. Its table is its own, so it can run beside the game."""

    table: Table
    rows: Ints  # the decisions to learn from; each has a next row
    batches: Ints  # [minibatch, time, sequence] of them, padded with NO_ROW
    signal_batches: Ints  # [minibatch, sample] of them, for the reward models
    cloning_runs: int


class UpdateContext(NamedTuple):
    """What goes with any piece of work."""

    scalings: Scalings
    step: int
    rng: np.random.Generator
    stop: threading.Event


class Algorithm(Protocol):
    """It holds no weights: they pass through it as a `TrainState`."""

    update_clock: list[float]
    """With a replay buffer, the steps up to which it has learned. Empty until the first `take`."""

    @property
    def buffer(self) -> BaseBuffer: ...

    @property
    def backlog(self) -> int:
        """How many records may wait to be stored, with updates still coming on time."""

    @property
    def brief(self) -> bool:
        """Whether updates follow so closely that each can wait for the next to be taken up."""

    def initial(self, rng: np.random.Generator) -> TrainState: ...

    def warmup_job(self) -> UpdateJob | None:
        """Work on nothing, with the shapes of the real thing, if that is worth compiling early."""

    def next_update(self, step: int, rng: np.random.Generator) -> UpdateJob | None:
        """The update that is due at this step, if any."""

    def update(
        self,
        state: TrainState,
        job: UpdateJob,
        rewards: Mapping[str, Floats],
        context: UpdateContext,
    ) -> tuple[TrainState, Stats]:
        """`rewards` has, for each signal and row, what the row's decision earned."""

    def recent_values(self, state: TrainState, scalings: Scalings) -> Stats:
        """The critic's view of the latest steps, for a summary that no update has reported to."""
