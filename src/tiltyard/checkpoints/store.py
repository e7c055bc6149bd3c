"""Writing saves on another thread, in an order that leaves a run to resume at every moment."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tiltyard.checkpoints import checkpoint, replay_file
from tiltyard.checkpoints.folder import RunFolder
from tiltyard.checkpoints.progress import Progress, as_stored
from tiltyard.checkpoints.status import Status
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core import files
from tiltyard.core.specs import BehaviorSpec
from tiltyard.learn.buffers.snapshot import BufferSnapshot
from tiltyard.learn.policy import Weights
from tiltyard.nets.export import export

log = logging.getLogger(__name__)

_MOST_WAITING = 8


@dataclass(frozen=True)
class Save:
    """A behavior at one moment. Training on changes nothing in it."""

    step: int
    tree: dict[str, Any]
    weights: Weights
    progress: Progress
    replay: BufferSnapshot | None
    reward: float | None
    elo: float | None


@dataclass
class CheckpointStore:
    """One behavior's saves on disk."""

    name: str
    spec: BehaviorSpec
    settings: BehaviorSettings
    folder: RunFolder
    status: Status
    interim: set[int]  # the steps of those that do not count against `keep_checkpoints`
    replay_step: int | None  # of the last replay file, if its checkpoint was written too
    newest: Path | None = None
    best_to_keep: int | None = None  # the step of a best model that was scored another way

    def write(self, save: Save, interim: bool, hurried: bool) -> None:
        """The checkpoint commits a save, so it follows its buffer, unless time is running out."""
        try:
            with ExitStack() as last_first:  # either is tried even if the other fails
                steps = [lambda: self._commit(save, interim), lambda: self._write_replay(save)]
                for step in reversed(steps) if hurried else steps:
                    last_first.callback(step)
        finally:
            if save.replay:
                save.replay.released = True
        self.replay_step = save.step

    def has_saved(self, step: int) -> bool:
        """Whether the save of this step is complete. A kill may have cut it short."""
        path, latest = self.folder.checkpoint(self.name, step), self.folder.model(self.name)
        model = path.with_suffix(".onnx")
        whole = path.exists() and model.exists() and latest.exists()
        return whole and model.read_bytes() == latest.read_bytes()

    def stage(self, save: Save, staged: Callable[[Path], Path]) -> None:
        """The checkpoint and the models of the first save of a run that replaces another."""
        path, model = self.folder.checkpoint(self.name, save.step), self._model(save)
        progress = replace(save.progress, interim=[save.step])
        self._write_checkpoint(staged(path), save, progress=as_stored(progress))
        files.write(staged(path.with_suffix(".onnx")), model)
        files.write(staged(self.folder.model(self.name)), model)
        self.interim = {save.step}

    def write_best(self, save: Save, note: dict[str, Any]) -> None:
        """The model first, so that no score is on record without it."""
        if self.best_to_keep is not None:
            kept = self.folder.keep_best(self.name, self.best_to_keep)
            self.best_to_keep = None
            log.info("The earlier best model of '%s' is kept as %s.", self.name, kept)
        files.write(self.folder.best_model(self.name), self._model(save))
        path = self.folder.best_checkpoint(self.name)
        self._write_checkpoint(path, save, progress=as_stored(save.progress), best=note)

    def _write_replay(self, save: Save) -> None:
        if save.replay:
            last, previous = self.folder.replays(self.name)
            if self.replay_step not in (None, save.step):
                with suppress(FileNotFoundError):
                    files.move(last, previous)
            self.replay_step = None
            replay_file.write(last, save.replay, save.step)

    def _commit(self, save: Save, interim: bool) -> None:
        path, latest = self.folder.checkpoint(self.name, save.step), self.folder.model(self.name)
        self.interim = {s for s in self.interim if self.folder.checkpoint(self.name, s).exists()}
        (self.interim.add if interim else self.interim.discard)(save.step)
        progress = replace(save.progress, interim=sorted(self.interim))
        self._write_checkpoint(path, save, progress=as_stored(progress))
        model = self._model(save)
        files.write(path.with_suffix(".onnx"), model)
        files.write(latest, model)
        self.newest = path
        self.folder.prune(self.name, self.settings.keep_checkpoints, self.interim)
        self.status.add_checkpoint(self.name, save.step, save.reward, save.elo, path, latest)
        self.status.write(save.progress.shared.curriculum.lessons, save.progress.shared.serial)
        log.info("Exported %s", path.with_suffix(".onnx"))

    def _write_checkpoint(self, path: Path, save: Save, **more: Any) -> None:
        description = {
            "behavior": self.name,
            "spec": asdict(self.spec),
            "settings": self.settings.model_dump(mode="json"),
        }
        checkpoint.write(path, save.tree, save.step, description | more)

    def _model(self, save: Save) -> bytes:
        return export(save.weights.actor.for_play(), save.weights.scalings, self.spec)


class Saver:
    """A save that fails, as on a full disk, ends the run only if it is a behavior's last."""

    def __init__(self, folder: RunFolder, serial: int, hurried: threading.Event) -> None:
        self._folder, self._hurried = folder, hurried
        self.serial = serial  # of the latest save
        self._thread = ThreadPoolExecutor(1, "tiltyard-saver")
        self._waiting = deque[Future[None]]()
        self._owed: list[Callable[[], None]] = []
        self._behaviors: list[tuple[CheckpointStore, Callable[[], Save]]] = []
        self._unwritten_best: dict[str, tuple[CheckpointStore, Save, dict[str, Any]]] = {}

    @property
    def busy(self) -> bool:
        return bool(self._waiting) and not self._waiting[-1].done()

    def register(self, store: CheckpointStore, snapshot: Callable[[], Save]) -> None:
        """An earlier run is replaced only by a save of all the behaviors that have begun."""
        self._behaviors.append((store, snapshot))

    def submit(self, store: CheckpointStore, save: Save, *, interim: bool, last: bool) -> None:
        behaviors = self._behaviors if self._folder.replacing else []
        first_saves = [(each, snapshot()) for each, snapshot in behaviors]
        self.serial = save.progress.shared.serial
        write = partial(self._write, store, save, interim, first_saves)
        self._queue(partial(self._attempt, write, f"'{store.name}' at step {save.step}", last))

    def submit_best(self, store: CheckpointStore, save: Save, note: dict[str, Any]) -> None:
        self._queue(partial(self._offer_best, store, save, note))

    def close(self) -> None:
        """Wait for all saves, and try each last one again that has failed."""
        self._thread.shutdown()
        with ExitStack() as stack:
            for write in self._owed:
                stack.callback(write)

    def _queue(self, task: Callable[[], None]) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            self._waiting.popleft().result()
        self._waiting.append(self._thread.submit(task))

    def _attempt(self, write: Callable[[], None], what: str, last: bool) -> None:
        try:
            write()
        except Exception as error:
            log.warning("Saving %s failed. %s", what, error)
            if last:
                self._owed.append(write)

    def _write(
        self,
        store: CheckpointStore,
        save: Save,
        interim: bool,
        first_saves: list[tuple[CheckpointStore, Save]],
    ) -> None:
        def stage_all(staged: Callable[[Path], Path]) -> None:
            for each, first_save in first_saves:
                each.stage(first_save, staged)

        if self._folder.replacing:
            self._folder.replace_earlier_run(stage_all)
        store.write(save, interim, self._hurried.is_set())
        self._write_best_models()

    def _offer_best(self, store: CheckpointStore, save: Save, note: dict[str, Any]) -> None:
        self._unwritten_best[store.name] = store, save, note
        if not self._folder.replacing:
            self._write_best_models()

    def _write_best_models(self) -> None:
        """One that fails is tried again after the next save."""
        for name, (store, save, note) in list(self._unwritten_best.items()):
            try:
                store.write_best(save, note)
                del self._unwritten_best[name]
            except Exception as error:
                log.warning("The best model of '%s' was not saved. %s", name, error)
