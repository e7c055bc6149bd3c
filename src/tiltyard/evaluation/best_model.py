"""One behavior's best model so far, and whether its training has gone far enough."""

import logging
import math
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from tiltyard.checkpoints import checkpoint
from tiltyard.checkpoints.saver import Saver
from tiltyard.checkpoints.snapshots import Snapshot
from tiltyard.checkpoints.store import CheckpointStore
from tiltyard.core.errors import CheckpointError
from tiltyard.core.result import Ending

log = logging.getLogger(__name__)


class _Note(BaseModel):
    """What a best checkpoint stores under `best`."""

    score: float | None
    method: str = Field(alias="yardstick")


class BestModelTracker:
    """Scores compare only if they have the same `method`, which says how they were measured."""

    def __init__(self, store: CheckpointStore, saver: Saver, step: int) -> None:
        self._store, self._saver = store, saver
        self.score: float | None = None
        self.step: int | None = None
        self._method = ""
        self._improved_at = step
        self._snapshot: Snapshot | None = None  # unless it is from before a resume
        self._is_saved = True
        path = store.folder.best_checkpoint(store.name)
        if store.folder.resumes and path.exists():
            self._restore(path)

    def _restore(self, path: Path) -> None:
        try:
            stored = checkpoint.read(path)
            note = _Note.model_validate(stored.header.get("best"))
        except (CheckpointError, ValidationError):
            log.warning("%s is damaged, so the best model is chosen anew.", path)
            self._store.best_to_keep = 0
            return
        self.step, self.score, self._method = stored.step, note.score, note.method

    def offer(self, snapshot: Snapshot, score: float | None, method: str) -> bool:
        """Whether it is the new best. Of two that tie, the one with more training is."""
        known = self.score if method == self._method else None
        if known is None and self.score is not None and not self._snapshot:
            log.warning(
                "The best model of '%s', of step %d, was scored another way. It is chosen anew.",
                self._store.name,
                self.step,
            )
            self._store.best_to_keep = self.step
        new, old = (-math.inf if each is None else each for each in (score, known))
        if new > old:
            self._improved_at = snapshot.step
        if new >= old:
            self._method = method
            self.take(snapshot, score)
        return new >= old

    def take(self, snapshot: Snapshot, score: float | None) -> None:
        """Make it the best, whatever its score."""
        self.score = score
        self.step = snapshot.step
        self._snapshot = snapshot
        self._is_saved = False

    def model(self) -> bytes:
        if self._snapshot:
            return self._store.model(self._snapshot)
        return self._store.folder.best_model(self._store.name).read_bytes()

    def reason_to_stop(self, step: int, score: float) -> Ending | None:
        """From `stop_at_reward` and `stop_on_plateau`."""
        name, settings = self._store.name, self._store.settings
        if settings.stop_at_reward is not None and score >= settings.stop_at_reward:
            log.info("'%s' stops, as its score of %.3f has reached the target.", name, score)
            return "target_reward"
        if settings.stop_on_plateau and step - self._improved_at >= settings.stop_on_plateau:
            log.info("'%s' stops, as it has not improved since step %d.", name, self._improved_at)
            return "plateau"
        return None

    def write(self) -> None:
        """Save the best model, if it has changed since the last call."""
        snapshot = self._snapshot
        if snapshot and not self._is_saved:
            self._is_saved = True
            note = _Note(score=self.score, yardstick=self._method).model_dump(by_alias=True)
            self._saver.submit_best(self._store, snapshot, note)
