"""A behavior that is being trained: what it starts from, and what is saved of it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from tiltyard.config.behavior import AutoSettings, BehaviorSettings, SACSettings
from tiltyard.core import files
from tiltyard.core.specs import BehaviorSpec
from tiltyard.learn.auto.algorithm import Auto
from tiltyard.learn.auto.detours import Detours
from tiltyard.learn.filling import FillingLearner
from tiltyard.learn.learner import Learner
from tiltyard.learn.policy import Policy, Weights
from tiltyard.learn.replay import Replay
from tiltyard.learn.selfplay import Contender, Pool, Snapshot
from tiltyard.learn.update import Knowledge, Updater
from tiltyard.nets.export import export
from tiltyard.nets.normalizer import scalings
from tiltyard.run import checkpoint, checks, demos, replay_file
from tiltyard.run.checkpoint import Checkpoint
from tiltyard.run.context import Context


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
        device: Any,
    ) -> None:
        self._name, self._spec, self._settings, self._context = name, spec, settings, context
        building, acting, drawing = map(np.random.default_rng, seed.spawn(3))
        shown = demos.load(name, spec, settings)
        with checks.blaming(name):
            updater = Updater(spec, settings, shown)
            known, pool = updater.initial(building), None
        if stored:
            known, pool = _restored(stored, known, resumed and bool(settings.self_play))

        def new_policy() -> Policy:
            return Policy(spec, acting, settings.network_settings.deterministic)

        self.policy = new_policy()
        hyper = settings.hyperparameters
        fills = isinstance(hyper, AutoSettings) and hyper.fill_idle_time
        self.learner = learner = (FillingLearner if fills else Learner)(
            updater, known, self.policy, settings.threaded, seed, device, context.stop
        )
        self.detours: Detours | None = None
        if isinstance(learner.algorithm, Auto) and not settings.network_settings.deterministic:
            self.detours = Detours(spec.actions, acting, learner.algorithm.detour_share)
        step = stored.step if stored and resumed else 0
        self.contender = settings.self_play and Contender(
            settings.self_play, pool, lambda: learner.weights, new_policy, drawing, step
        )
        if self.contender and resumed and not pool:  # ML-Agents keeps the rating here
            self.contender.elo[...] = context.status.elo(name) or self.contender.elo
        experience = learner.algorithm.experience
        keep = hyper.save_replay_buffer if isinstance(hyper, SACSettings) else settings.off_policy
        self._replay = experience if keep and isinstance(experience, Replay) else None
        if self._replay and resumed:
            replay_file.read(context.folder.replay(name), self._replay)

    def begin_lesson(self) -> None:
        """SAC keeps its old steps, as in ML-Agents."""
        if self._replay and self._settings.trainer_type == "auto":
            self._replay.outdate()

    def save(self, path: Path, step: int) -> None:
        """The checkpoint first and the pruning last, so that any crash leaves one to resume."""
        folder = self._context.folder
        description = {
            "behavior": self._name,
            "spec": asdict(self._spec),
            "settings": self._settings.model_dump(mode="json"),
        }
        pool = self.contender.pool if self.contender else None
        checkpoint.write(path, _tree(self.learner.knowledge, pool), step, description)
        actor, scaled = self.learner.weights
        model = export(actor.for_play(), scaled, self._spec)
        files.write(path.with_suffix(".onnx"), model)
        files.write(folder.model(self._name), model)
        folder.prune(self._name, self._settings.keep_checkpoints)
        if self._replay:
            replay_file.write(folder.replay(self._name), self._replay)


def _tree(known: Knowledge, pool: Pool | None) -> dict[str, Any]:
    return known._asdict() | {"self_play": pool}


def _restored(
    stored: Checkpoint, fresh: Knowledge, with_pool: bool
) -> tuple[Knowledge, Pool | None]:
    pool = None
    if with_pool and (count := stored.count("self_play.snapshots")):
        weights = Weights(fresh.networks.actor, scalings(fresh.normalizers))
        pool = Pool(np.zeros(()), [Snapshot(weights, np.zeros(()))] * count)
    tree = stored.fill(_tree(fresh, pool))
    pool = tree.pop("self_play")
    return Knowledge(**tree), pool
