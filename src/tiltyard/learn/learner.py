"""When a behavior learns, and which weights it acts with meanwhile."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from tiltyard.core.steps import Ints
from tiltyard.learn.agent_tracker import Records
from tiltyard.learn.algorithms.base import UpdateContext
from tiltyard.learn.optimization import Stats, TrainState
from tiltyard.learn.policy import Policy, Weights
from tiltyard.learn.update import LearnerState, Updater
from tiltyard.nets.normalizer import Normalizers, including, scalings

Update = tuple[LearnerState, Stats]


class Learner:
    """Keeps `policy` supplied with the newest weights."""

    def __init__(
        self,
        updater: Updater,
        known: LearnerState,
        seen: Normalizers,
        policy: Policy,
        threaded: bool,
        rng_states: tuple[np.random.Generator, np.random.Generator],
        device: Any,
        stop: threading.Event,
    ) -> None:
        self._updater, self._policy, self._stop = updater, policy, stop
        self.algorithm = updater.algorithm
        self._sampling, self._updating = rng_states
        self._threaded, self._thread = threaded, ThreadPoolExecutor(1, "tiltyard-learner")
        self._compiling: Future[Any] | None = None
        self._running: Future[Update] | None = None
        signals = {
            n: s._replace(model=jax.device_put(s.model, device)) for n, s in known.signals.items()
        }
        on_device = jax.device_put(known._replace(normalizers=(), signals={}), device)
        self.state: LearnerState = on_device._replace(
            normalizers=known.normalizers, signals=signals
        )
        self._seen, self._scalings = seen, scalings(known.normalizers)
        policy.use(self.weights)

    @property
    def weights(self) -> Weights:
        return Weights(self.state.networks.actor, self._scalings)

    @property
    def seen(self) -> Normalizers:
        """Ahead of those in use."""
        return self._seen

    def add(self, records: Records) -> None:
        self.algorithm.buffer.add(records)
        # Not final observations: they are extreme, and would shrink those that are acted on.
        self._seen = including(self._seen, records.steps.obs, ~records.ended)
        # Besides before each update, whenever the rows seen have doubled: often enough at the
        # start for the first rollout to be played with the scaling that it is learned with.
        pairs = zip(self._seen, self.state.normalizers, strict=True)
        if any(seen and used and seen.steps >= 2 * used.steps for seen, used in pairs):
            self._rescale()
            self._policy.use(self.weights)
        self._compiling = self._compiling or self._warm_up()

    def discard(self, slots: Ints) -> None:
        self.algorithm.buffer.discard(slots)

    def learn(self, step: int) -> Iterator[Stats]:
        """Do the updates that are due, and give the statistics of each that has ended.

        With `threaded` an update runs while the game goes on, and the next one waits for it, so
        the acting policy is at most one update behind. Brief updates are taken up only at that
        point, so that the clock has no say and a seed gives the same run.
        """
        before = self.state
        if self._running and self._running.done() and not self.algorithm.brief:
            yield self._collect()
        while not self._stop.is_set() and (job := self.algorithm.next_update(step, self._sampling)):
            if self._running:
                yield self._collect()
            if self._compiling:
                self._compiling.result()
            self._rescale()
            task = self.state, job, self._context(step)
            if self._threaded:
                self._running = self._thread.submit(self._updater.update, *task)
            else:
                yield self._adopt(self._updater.update(*task))
        if self.state is not before:
            self._policy.use(self.weights)

    def finish(self) -> Stats:
        """Wait for an update that is under way. No other can follow."""
        self._thread.shutdown()
        stats = self._collect()
        self._policy.use(self.weights)
        return stats

    def recent_values(self) -> Stats:
        return self.algorithm.recent_values(TrainState(*self.state[:3]), self._scalings)

    def _context(self, step: int) -> UpdateContext:
        """An update has a generator of its own, so that no thread draws from one being saved."""
        rng = np.random.default_rng(self._updating.integers(2**63))
        return UpdateContext(self._scalings, step, rng, self._stop)

    def _warm_up(self) -> Future[Any]:
        """Compile the update on another core while the first rollout is played."""
        job, known = self.algorithm.warmup_job(), self.state
        context = UpdateContext(self._scalings, 0, np.random.default_rng(0), self._stop)
        return self._thread.submit(lambda: job and self._updater.update(known, job, context))

    def _rescale(self) -> None:
        self.state = self.state._replace(normalizers=self._seen)
        self._scalings = scalings(self._seen)

    def _collect(self) -> Stats:
        running, self._running = self._running, None
        return self._adopt(running.result()) if running else {}

    def _adopt(self, update: Update) -> Stats:
        known, stats = update
        self.state = known._replace(normalizers=self.state.normalizers)
        return stats
