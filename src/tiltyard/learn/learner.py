"""The learner of one behavior: its weights and buffer, and the thread that updates them."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from tiltyard.core.steps import Ints
from tiltyard.learn.agent_tracker import Records
from tiltyard.learn.algorithms.base import UpdateContext, UpdateJob
from tiltyard.learn.algorithms.parallel import with_critic
from tiltyard.learn.optimization import NotFiniteError, Stats, TrainState
from tiltyard.learn.policy import Policy, Weights
from tiltyard.learn.self_play import SelfPlay
from tiltyard.learn.update import SKIPPED, LearnerState, Updater
from tiltyard.nets.normalizer import Normalizers, including, scalings

UpdateResult = tuple[LearnerState, Stats]
CriticResult = tuple[TrainState, Stats]

# More at once would only starve the game. A behavior like an earlier one finds its program ready.
_compilers = threading.Semaphore(min(os.cpu_count() or 1, 4))
_SOON = 400  # steps of the game


class Devices(NamedTuple):
    """The JAX devices of one behavior."""

    learning: Any
    acting: Any


class Generators(NamedTuple):
    """One random generator for each purpose, so that no draw depends on another purpose's."""

    acting: np.random.Generator
    opponents: np.random.Generator
    sampling: np.random.Generator
    updating: np.random.Generator


class Learner:
    """Stores records, runs the updates that are due, and gives `policy` the newest weights.

    It starts untrained. `tiltyard.checkpoints.snapshots` saves and restores it.
    """

    teacher_model: bytes | None = None  # while a teacher teaches it

    def __init__(
        self,
        updater: Updater,
        *,
        seed: np.random.SeedSequence,
        devices: Devices,
        stop: threading.Event,
        policy_lags: bool,
    ) -> None:
        self._updater = updater
        self._devices = devices
        self._stop = stop
        self._policy_lags = policy_lags
        self.settings = updater.settings
        self.algorithm = updater.algorithm
        self.algorithm.buffer.use_device(devices.learning)

        self._thread = ThreadPoolExecutor(1, "tiltyard-learner")
        self._compiling: Future[Any] | None = None
        self._running: Future[UpdateResult] | None = None
        self._critic: Future[CriticResult] | None = None  # of an update whose actor is in use

        initializing, *others = map(np.random.default_rng, seed.spawn(1 + len(Generators._fields)))
        self.generators = Generators(*others)
        self.policy = self._new_policy()
        state = updater.initial_state(initializing)
        self.load(state, state.normalizers)
        self.self_play: SelfPlay | None = None
        if self.settings.self_play:
            self.self_play = SelfPlay(
                self.settings.self_play,
                latest=lambda: self.acting_weights,
                new_policy=self._new_policy,
                rng=self.generators.opponents,
                prioritized=self.settings.traits.self_tuning,
            )

    def load(self, state: LearnerState, latest_normalizers: Normalizers) -> None:
        """Go on from this state. The latest normalizers also count steps since the last update."""
        self.state = state.on_device(self._devices.learning)
        self.latest_normalizers = latest_normalizers
        self._scalings = scalings(state.normalizers)
        self.policy.use(self.acting_weights)

    @property
    def weights(self) -> Weights:
        """Those of the exported model."""
        return Weights(self.state.networks.actor, self._scalings)

    @property
    def acting_weights(self) -> Weights:
        """Those that play in training."""
        return Weights(self.algorithm.behavior_policy(self.state.train_state), self._scalings)

    @property
    def urgent_compilation(self) -> Future[Any] | None:
        """The compilation of the update, if it is under way and the game will soon need it."""
        compiling = self._compiling
        if not compiling or compiling.done() or self.settings.fills_idle_time:
            return None
        return compiling if self.algorithm.game_steps_to_first_update() < _SOON else None

    def whole_state(self) -> Callable[[], LearnerState]:
        """Gives the present state, to any thread. It waits for a critic that is still learning.

        If that has failed, the critic from before is given, so that the run can still be saved.
        """
        state, critic = self.state, self._critic

        def wait() -> LearnerState:
            if critic and critic.exception():
                return state
            whole, _ = _including_critic(state, critic)
            return whole

        return wait

    def add(self, records: Records) -> None:
        """Put records into the buffer, and into the statistics of the normalizers."""
        self.algorithm.add(records)
        # Final observations are left out: they are extreme, and would shrink those that matter.
        latest = including(self.latest_normalizers, records.steps.obs, ~records.ended)
        self.latest_normalizers = latest
        # The policy takes the new statistics before each update, and whenever their count has
        # doubled. So the first rollout is played with nearly the scaling that it is learned with.
        pairs = zip(latest, self.state.normalizers, strict=True)
        if any(new and used and new.steps >= 2 * used.steps for new, used in pairs):
            self._use_latest_normalizers()
            self.policy.use(self.acting_weights)
        if not self._compiling:
            self._compiling = self._warm_up()

    def discard(self, slots: Ints) -> None:
        """Learn nothing more from the current episodes of these agents."""
        self.algorithm.buffer.discard(slots)

    def forget_rewards(self, keep: int) -> None:
        """The game's rewards have changed. Only the newest `keep` records have the new ones."""
        self._wait_for_update()
        self.algorithm.forget_rewards(keep, self.state.train_state)

    def update(self, step: int) -> list[Stats]:
        """Run the updates that are due, and return the statistics of each that has ended.

        With `threaded` an update runs while the game goes on, and the next one waits for it, so
        the policy is at most one update behind. Updates from a replay buffer follow each other
        closely, and are collected only at that point. So timing has no effect on what they learn.
        """
        before = self.state
        finished = []
        if self._running and self._running.done() and not self.settings.traits.replay_buffer:
            finished.append(self._wait_for_update())
        while not self._stop.is_set():
            job = self.algorithm.next_update(step, self.generators.sampling)
            if not job:
                break
            if self._running:
                finished.append(self._wait_for_update())
            self._use_latest_normalizers()
            context = self._context(step)
            if self.settings.threaded:
                self._running = self._thread.submit(self._updater.update, self.state, job, context)
            else:
                finished.append(self._update_now(job, context))
        if self.state is not before:
            self.policy.use(self.acting_weights)
        return finished

    def finish(self) -> Stats:
        """Wait for an update that is under way. No other can follow."""
        self._thread.shutdown()
        stats = self.wait_for_critic() | self._wait_for_update()
        self.policy.use(self.acting_weights)
        return stats

    def wait_for_critic(self) -> Stats:
        """Let the critic of the last update finish. If it has failed, the next update says so."""
        self.state, stats = _including_critic(self.state, self._critic)
        if SKIPPED in stats:
            return {}
        self._critic = None
        return stats

    def recent_values(self) -> Stats:
        return self.algorithm.recent_values(self.state.train_state, self._scalings)

    def _new_policy(self) -> Policy:
        deterministic = self.settings.network_settings.deterministic
        rng = self.generators.acting
        return Policy(self._updater.spec, rng, deterministic, self._devices.acting)

    def _context(self, step: int) -> UpdateContext:
        """An update has a generator of its own, so that no thread draws from one being saved."""
        rng = np.random.default_rng(self.generators.updating.integers(2**63))
        return UpdateContext(self._scalings, step, rng, self._stop, self._policy_lags)

    def _update_now(self, job: UpdateJob, context: UpdateContext) -> Stats:
        """The statistics of a critic that learns in the background come with the next update."""
        if self._compiling:
            self._compiling.result()
        self.state, earlier_stats = _including_critic(self.state, self._critic)
        self._critic = None

        def in_background(train: Callable[[], CriticResult]) -> None:
            self._critic = self._thread.submit(train)

        context = context._replace(in_background=in_background)
        stats = self._apply(self._updater.update(self.state, job, context))
        if SKIPPED in stats:
            self._critic = None
        return earlier_stats | stats

    def _warm_up(self) -> Future[Any]:
        """Compile the update on another core while the first rollout is played."""
        job = self.algorithm.warmup_job()
        state = self.state
        rng = np.random.default_rng(0)
        context = UpdateContext(self._scalings, 0, rng, self._stop, self._policy_lags)
        if not self.settings.threaded:
            context = context._replace(in_background=lambda train: train())

        def compile_update() -> None:
            with _compilers:
                if job and not self._stop.is_set():
                    self._updater.update(state, job, context)

        return self._thread.submit(compile_update)

    def _use_latest_normalizers(self) -> None:
        self.state = self.state._replace(normalizers=self.latest_normalizers)
        self._scalings = scalings(self.latest_normalizers)

    def _wait_for_update(self) -> Stats:
        running, self._running = self._running, None
        return self._apply(running.result()) if running else {}

    def _apply(self, result: UpdateResult) -> Stats:
        state, stats = result
        self.state = state._replace(normalizers=self.state.normalizers)
        return stats


def _including_critic(state: LearnerState, critic: Future[CriticResult] | None) -> UpdateResult:
    if not critic:
        return state, {}
    try:
        trained, stats = critic.result()
    except NotFiniteError:
        return state, {SKIPPED: 1}
    return state._replace(**with_critic(state.train_state, trained)._asdict()), stats
