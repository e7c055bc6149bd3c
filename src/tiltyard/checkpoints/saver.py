"""The thread that writes all saves of a run, so that the game need not wait for the disk."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tiltyard.checkpoints.folder import RunFolder
from tiltyard.checkpoints.snapshots import Snapshot
from tiltyard.checkpoints.store import CheckpointStore
from tiltyard.core.cleanup import run_all

log = logging.getLogger(__name__)

_MOST_WAITING = 8


class Saver:
    """Writes saves in order. A failed save is an error only if it is a behavior's last."""

    def __init__(self, folder: RunFolder, serial: int, hurried: threading.Event) -> None:
        self._folder = folder
        self._hurried = hurried
        self.serial = serial  # of the latest save
        self._thread = ThreadPoolExecutor(1, "tiltyard-saver")
        self._waiting = deque[Future[None]]()
        self._retries: list[Callable[[], None]] = []
        self._behaviors: list[tuple[CheckpointStore, Callable[[], Snapshot]]] = []
        self._unwritten_best: dict[str, tuple[CheckpointStore, Snapshot, dict[str, Any]]] = {}

    @property
    def busy(self) -> bool:
        return bool(self._waiting) and not self._waiting[-1].done()

    def register(self, store: CheckpointStore, take_snapshot: Callable[[], Snapshot]) -> None:
        """An earlier run is replaced only by a save of all the behaviors that have begun."""
        self._behaviors.append((store, take_snapshot))

    def submit(
        self, store: CheckpointStore, snapshot: Snapshot, *, interim: bool, last: bool
    ) -> None:
        """An `interim` save is one by the clock. The `last` is tried twice."""
        behaviors = self._behaviors if self._folder.replacing else []
        first_saves = [(each, take_snapshot()) for each, take_snapshot in behaviors]
        self.serial = snapshot.progress.run.serial

        def stage_all(staged: Callable[[Path], Path]) -> None:
            for each, first_save in first_saves:
                each.stage(first_save, staged)

        def write() -> None:
            if self._folder.replacing:
                self._folder.replace_earlier_run(stage_all)
            store.save(snapshot, interim, self._hurried.is_set())
            self._write_best_models()

        def attempt() -> None:
            try:
                write()
            except Exception as error:
                log.warning("Saving '%s' at step %d failed. %s", store.name, snapshot.step, error)
                if last:
                    self._retries.append(write)

        self._queue(attempt)

    def submit_best(self, store: CheckpointStore, snapshot: Snapshot, note: dict[str, Any]) -> None:
        """While an earlier run has not been replaced, the new best model waits for that."""

        def offer() -> None:
            self._unwritten_best[store.name] = store, snapshot, note
            if not self._folder.replacing:
                self._write_best_models()

        self._queue(offer)

    def close(self) -> None:
        """Wait for all saves, and try each last one again that has failed."""
        self._thread.shutdown()
        run_all(*self._retries)

    def _queue(self, task: Callable[[], None]) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            self._waiting.popleft().result()
        self._waiting.append(self._thread.submit(task))

    def _write_best_models(self) -> None:
        """One that fails is tried again after the next save."""
        for name, (store, snapshot, note) in list(self._unwritten_best.items()):
            try:
                store.save_best(snapshot, note)
                del self._unwritten_best[name]
            except Exception as error:
                log.warning("The best model of '%s' was not saved. %s", name, error)
