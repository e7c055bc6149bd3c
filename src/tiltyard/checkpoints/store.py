"""One behavior's saves on disk, written in an order that leaves a run to resume at every moment."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from tiltyard.checkpoints import checkpoint, replay_file, snapshots
from tiltyard.checkpoints.checkpoint import Checkpoint
from tiltyard.checkpoints.folder import RunFolder
from tiltyard.checkpoints.replay_parts import Part
from tiltyard.checkpoints.snapshots import Snapshot
from tiltyard.checkpoints.status import Status
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.document import without
from tiltyard.core import files
from tiltyard.core.cleanup import run_all
from tiltyard.core.specs import BehaviorSpec
from tiltyard.learn.learner import Learner
from tiltyard.nets.export import export

log = logging.getLogger(__name__)


@dataclass
class CheckpointStore:
    """Writes the checkpoint, the replay buffer and the model of a `Snapshot`, and resumes."""

    name: str
    spec: BehaviorSpec
    settings: BehaviorSettings
    folder: RunFolder
    status: Status
    newest: Path | None = None
    interim: set[int] = field(default_factory=set)  # steps that `keep_checkpoints` does not count
    replay_step: int | None = None  # of the last replay file, if its checkpoint was written too
    replay_parts: Sequence[Part] = ()  # that the buffer has on disk
    best_to_keep: int | None = None  # the step of a best model that was scored another way
    incomplete: bool = False  # a kill cut short the save that was resumed from

    def save(self, snapshot: Snapshot, interim: bool, hurried: bool) -> None:
        """The checkpoint commits a save, so it follows its buffer, unless time is running out."""
        write_replay = partial(self._write_replay, snapshot)
        commit = partial(self._commit, snapshot, interim)
        if hurried:
            run_all(commit, write_replay)
        else:
            run_all(write_replay, commit)
        self.replay_step = snapshot.step

    def restore(self, learner: Learner, stored: Checkpoint) -> None:
        """Give an untrained learner all that was saved with this checkpoint."""
        last, previous = self.folder.replays(self.name)
        replay, self.replay_parts = snapshots.restore(learner, stored, [last, previous])
        if replay == last:
            self.replay_step = stored.step
        if stored.progress:
            self.interim = set(stored.progress.interim)
        if stored.header:
            self.newest = stored.path
            finished = self._has_models(stored.step) and self.status.lists(self.name, stored.step)
            self.incomplete = replay == previous or not finished
        if learner.self_play and not stored.count("self_play.snapshots"):
            # ML-Agents keeps the rating in its status file.
            learner.self_play.elo[...] = self.status.elo(self.name) or learner.self_play.elo

    def stage(self, snapshot: Snapshot, staged: Callable[[Path], Path]) -> None:
        """Write the first save of a run that replaces another, to the paths that `staged` gives."""
        self.interim = {snapshot.step}
        self._write_checkpoint_and_models(snapshot, staged)

    def save_best(self, snapshot: Snapshot, note: dict[str, Any]) -> None:
        """The model comes first, so that no score is on record without it."""
        if self.best_to_keep is not None:
            kept = self.folder.keep_best(self.name, self.best_to_keep)
            self.best_to_keep = None
            log.info("The earlier best model of '%s' is kept as %s.", self.name, kept)
        files.write(self.folder.best_model(self.name), self.model(snapshot))
        self._write_checkpoint(self.folder.best_checkpoint(self.name), snapshot, best=note)

    def model(self, snapshot: Snapshot) -> bytes:
        return export(snapshot.weights.actor.for_play(), snapshot.weights.scalings, self.spec)

    def _write_replay(self, snapshot: Snapshot) -> None:
        if not snapshot.replay:
            return
        last, previous = self.folder.replays(self.name)
        try:
            if self.replay_step not in (None, snapshot.step):
                with suppress(FileNotFoundError):
                    files.move(last, previous)
            self.replay_step = None
            saved = self.replay_parts
            self.replay_parts = replay_file.write(last, snapshot.replay, snapshot.step, saved)
        finally:
            snapshot.replay.released = True
            with suppress(OSError):  # the next save tries again
                replay_file.remove_unused_parts([last, previous])

    def _commit(self, snapshot: Snapshot, interim: bool) -> None:
        step, run = snapshot.step, snapshot.progress.run
        self.interim = {s for s in self.interim if self.folder.checkpoint(self.name, s).exists()}
        if interim:
            self.interim.add(step)
        else:
            self.interim.discard(step)
        self._write_checkpoint_and_models(snapshot)
        self.newest = path = self.folder.checkpoint(self.name, step)
        self.folder.prune(self.name, self.settings.keep_checkpoints, self.interim)
        latest = self.folder.model(self.name)
        self.status.add_checkpoint(self.name, step, snapshot.reward, snapshot.elo, path, latest)
        self.status.write(run.curriculum.lessons, run.serial)
        log.info("Exported %s", path.with_suffix(".onnx"))

    def _write_checkpoint_and_models(
        self, snapshot: Snapshot, target: Callable[[Path], Path] = Path
    ) -> None:
        path = self.folder.checkpoint(self.name, snapshot.step)
        progress = replace(snapshot.progress, interim=sorted(self.interim))
        self._write_checkpoint(target(path), replace(snapshot, progress=progress))
        model = self.model(snapshot)
        files.write(target(path.with_suffix(".onnx")), model)
        files.write(target(self.folder.model(self.name)), model)

    def _write_checkpoint(self, path: Path, snapshot: Snapshot, **more: Any) -> None:
        description = {
            "behavior": self.name,
            "spec": without(asdict(self.spec), () if self.spec.spaces else {"spaces"}),
            "settings": self.settings.model_dump(mode="json"),
            "progress": snapshot.progress.as_stored(),
        }
        checkpoint.write(path, snapshot.tree(), snapshot.step, description | more)

    def _has_models(self, step: int) -> bool:
        model = self.folder.checkpoint(self.name, step).with_suffix(".onnx")
        latest = self.folder.model(self.name)
        return model.exists() and latest.exists() and model.read_bytes() == latest.read_bytes()
