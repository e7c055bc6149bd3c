"""One behavior's best model so far, and whether its training has gone far enough."""

import logging
import math
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from tiltyard.checkpoints import checkpoint
from tiltyard.checkpoints.store import CheckpointStore, Save, Saver
from tiltyard.core.errors import CheckpointError
from tiltyard.core.result import Ending

log = logging.getLogger(__name__)


class _Note(BaseModel):
    """What a best checkpoint stores under `best`."""

    score: float | None
    method: str = Field(alias="yardstick")


class BestModelTracker:
    """Scores compare only if they have the same yardstick, which says how they were measured."""

    def __init__(self, store: CheckpointStore, saver: Saver, step: int) -> None:
        self._store, self._saver = store, saver
        self.score: float | None = None
        self.step: int | None = None
        self._method, self._improved_at = "", step
        self._unsaved: Save | None = None
        self._inherited = True  # from before a resume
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

    def offer(self, save: Save, score: float | None, method: str) -> bool:
        """Whether it is the new best. Of two that tie, the one with more training is."""
        known = self.score if method == self._method else None
        if known is None and self.score is not None and self._inherited:
            log.warning(
                "The best model of '%s', of step %d, was scored another way. It is chosen anew.",
                self._store.name,
                self.step,
            )
            self._store.best_to_keep = self.step
        self._inherited = False
        new, old = (-math.inf if each is None else each for each in (score, known))
        if new > old:
            self._improved_at = save.step
        if new >= old:
            self.score, self.step, self._method, self._unsaved = (
                score,
                save.step,
                method,
                save,
            )
        return new >= old

    def verdict(self, step: int, score: float) -> Ending | None:
        name, settings = self._store.name, self._store.settings
        if settings.stop_at_reward is not None and score >= settings.stop_at_reward:
            log.info("'%s' stops, as its score of %.3f has reached the target.", name, score)
            return "target_reward"
        if settings.stop_on_plateau and step - self._improved_at >= settings.stop_on_plateau:
            log.info("'%s' stops, as it has not improved since step %d.", name, self._improved_at)
            return "plateau"
        return None

    def write(self) -> None:
        save, self._unsaved = self._unsaved, None
        if save:
            note = {"score": self.score, "yardstick": self._method}
            self._saver.submit_best(self._store, save, note)
