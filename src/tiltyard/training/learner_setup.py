"""A behavior that is being trained: what it starts from, and what is saved of it."""

from typing import Any

import numpy as np

from tiltyard.checkpoints import replay_file
from tiltyard.checkpoints.checkpoint import Checkpoint
from tiltyard.checkpoints.progress import Progress, RngState
from tiltyard.checkpoints.store import CheckpointStore, Save
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.trainers import SACSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.learn.algorithms.auto.algorithm import Auto
from tiltyard.learn.algorithms.ppo import PPO
from tiltyard.learn.buffers import mirror
from tiltyard.learn.buffers.replay import ReplayBuffer
from tiltyard.learn.exploration import EzGreedy
from tiltyard.learn.idle_learner import IdleTimeLearner
from tiltyard.learn.learner import Learner
from tiltyard.learn.policy import Policy, Weights
from tiltyard.learn.self_play import Pool, SelfPlay, Snapshot
from tiltyard.learn.update import LearnerState, Updater
from tiltyard.metrics.returns import EpisodeReturns
from tiltyard.nets.normalizer import Normalizers, scalings
from tiltyard.training import checks, demos
from tiltyard.training.context import Context
from tiltyard.training.devices import Placement

_GENERATORS = ("acting", "drawing", "sampling", "updating")


class Student:
    def __init__(
        self,
        name: str,
        spec: BehaviorSpec,
        settings: BehaviorSettings,
        context: Context,
        stored: Checkpoint | None,
        resumed: bool,
        seed: np.random.SeedSequence,
        places: Placement,
    ) -> None:
        self._settings, self._context = settings, context
        step, progress = (stored.step, stored.progress) if stored and resumed else (0, None)
        building, *fresh = map(np.random.default_rng, seed.spawn(1 + len(_GENERATORS)))
        kept = progress.rng_states if progress else {}
        self._rng_states = {
            key: kept[key].generator() if key in kept else rng
            for key, rng in zip(_GENERATORS, fresh, strict=True)
        }
        acting, drawing, sampling, updating = self._rng_states.values()
        shown = demos.load(name, spec, settings)
        with checks.blaming(name):
            updater = Updater(spec, settings, shown)
            known, seen, pool = updater.initial(building), None, None
        if isinstance(updater.algorithm, PPO):
            updater.algorithm.lagging = bool(context.options.env_settings.ray_address)
        if stored:
            known, seen, pool = _restored(stored, known, resumed, bool(settings.self_play))

        def new_policy() -> Policy:
            return Policy(spec, acting, settings.network_settings.deterministic, places.acting)

        self.policy = new_policy()
        self.learner = learner = (IdleTimeLearner if settings.fills_idle_time else Learner)(
            *(updater, known, seen or known.normalizers, self.policy, settings.threaded),
            *((sampling, updating), places.learning, context.stop),
        )
        self.ez_greedy: EzGreedy | None = None
        if isinstance(learner.algorithm, Auto) and not settings.network_settings.deterministic:
            self.ez_greedy = EzGreedy(spec.actions, acting, learner.algorithm.ez_greedy_share)
        state = progress.self_play if progress else None
        self.self_play: SelfPlay | None = None
        if rules := settings.self_play:
            self.self_play = SelfPlay(
                rules, pool, lambda: learner.weights, new_policy, drawing, step, state
            )
        if self.self_play and resumed and not pool:  # ML-Agents keeps the rating here
            self.self_play.elo[...] = context.status.elo(name) or self.self_play.elo

        interim = set(progress.interim if progress else ())
        self.store = CheckpointStore(
            name, spec, settings, context.folder, context.status, interim, None
        )
        buffer, hyper = learner.algorithm.buffer, settings.hyperparameters
        if isinstance(buffer, ReplayBuffer):
            buffer.mirror = mirror.of(buffer.table, places.learning)
        keep = (
            hyper.save_replay_buffer
            if isinstance(hyper, SACSettings)
            else settings.traits.replay_buffer
        )
        self._replay = buffer if keep and isinstance(buffer, ReplayBuffer) else None
        if self._replay and resumed:
            paths = context.folder.replays(name)
            own = replay_file.restore(paths, self._replay, step)
            self.store.replay_step = step if own == paths[0] else None
            if own and progress and not settings.fills_idle_time:
                learner.algorithm.update_clock = progress.update_clock

    def begin_lesson(self) -> None:
        """SAC keeps its old steps, as in ML-Agents."""
        if self._replay and self._settings.trainer_type == "auto":
            self._replay.outdate()

    def freeze(self, step: int, returns: EpisodeReturns, with_replay: bool = True) -> Save:
        """Quick, because weights are never changed in place and so need no copy."""
        learner, self_play = self.learner, self.self_play
        progress = Progress(
            shared=self._context.shared,
            rng_states={key: RngState.of(rng) for key, rng in self._rng_states.items()},
            update_clock=list(learner.algorithm.update_clock),
            self_play=self_play.state if self_play else None,
            interim=[],
            episodes=returns.snapshot(),
        )
        latest = returns.latest()
        return Save(
            step,
            _tree(learner.state, learner.seen, self_play.pool if self_play else None),
            learner.weights,
            progress,
            self._replay.freeze() if self._replay and with_replay else None,
            latest.reward if latest else None,
            float(self_play.elo) if self_play else None,
        )


def _tree(known: LearnerState, seen: Normalizers | None, pool: Pool | None) -> dict[str, Any]:
    return known._asdict() | {"seen": seen, "self_play": pool}


def _restored(
    stored: Checkpoint, fresh: LearnerState, resumed: bool, self_play: bool
) -> tuple[LearnerState, Normalizers | None, Pool | None]:
    pool, progress = None, stored.progress if resumed else None
    if resumed and self_play and (count := stored.count("self_play.snapshots")):
        blank = Snapshot(Weights(fresh.networks.actor, scalings(fresh.normalizers)), np.zeros(()))
        teams = progress.self_play.rated_as if progress and progress.self_play else ()
        pool = Pool(np.zeros(()), [blank] * count, dict.fromkeys(teams, blank))
    tree = stored.fill(_tree(fresh, fresh.normalizers if progress else None, pool))
    seen, pool = tree.pop("seen"), tree.pop("self_play")
    return LearnerState(**tree), seen, pool
