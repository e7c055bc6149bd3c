"""When a behavior without `max_steps` ends. See docs/verdict.md."""

import math
from collections.abc import Callable

from tiltyard.evaluation.verdict import Evidence
from tiltyard.training.trainer import Trainer

# In updates and not in steps, because a scene with many agents brings many steps in little time.
_LEAST_UPDATES = 100
_LEAST_MORE_UPDATES = 400  # for a trained agent, which a warm start holds on a plateau at first
_PATIENCE = 5000  # for an agent that is not good yet, and may still find a rare reward
_CHECK_EVERY = 400  # steps
_TRIAL_SPACING = 1.6  # the run grows by this factor between two trials


class Convergence:
    """Watches one behavior's return. Only the updates of this launch and lesson count.

    Exploration can end the episodes of a perfect agent. If the return stays low, `trial` therefore
    gives the mean return of the model without it, or None if it cannot play. `keep` is told of
    a good result. Below a `target`, no agent counts as good.
    """

    def __init__(
        self,
        trainer: Trainer,
        trial: Callable[[], float | None],
        keep: Callable[[float], object],
        target: float | None = None,
    ) -> None:
        self._target = -math.inf if target is None else target
        self._keep = keep
        self._trainer = trainer
        self._trial = trial
        self._next_check = 0
        self._next_trial = 0.0
        self._good_trial: float | None = None  # the result of the last one, if it was good
        self.is_reached = False

    def check(self, is_last_lesson: bool) -> bool:
        """Whether the return has stopped rising."""
        trainer = self._trainer
        least = _LEAST_MORE_UPDATES if trainer.starts_trained else _LEAST_UPDATES
        if trainer.step < self._next_check or trainer.lesson_updates < least:
            return False
        self._next_check = trainer.step + _CHECK_EVERY
        evidence = Evidence.of(trainer.summaries.curve, trainer.step)
        if not evidence:
            return False
        if trainer.lesson_updates >= _PATIENCE:
            self.is_reached = evidence.rise.mean <= max(evidence.tolerance, evidence.rise.error)
        elif is_last_lesson:
            # Until the long episodes have ended too, there is no score, and the curve is too low.
            is_whole = bool(trainer.summaries.returns.score())
            is_done = is_whole and evidence.is_good and evidence.is_level
            if is_done and evidence.recent.mean < self._target:
                played = self._play_if_due()
                self.is_reached = played is not None and played >= self._target
            else:
                self.is_reached = is_done or self._passes_a_trial(evidence)
        return self.is_reached

    def _passes_a_trial(self, evidence: Evidence) -> bool:
        """One trial must match its best episodes, and the next be no better. That may be a dip."""
        earlier = self._good_trial
        # The return of a perfect agent also rises, as its exploration fades.
        is_wanted = evidence.is_below_its_best or earlier is not None
        played = self._play_if_due() if is_wanted else None
        if played is None:
            return False
        if evidence.with_mean(played).is_at_the_top and played >= self._target:
            self._good_trial = played
            self._keep(played)
        if earlier is None or not evidence.with_mean(earlier).is_at_the_top:  # which may have risen
            return False
        return played - earlier <= evidence.with_mean(played).tolerance

    def _play_if_due(self) -> float | None:
        if self._trainer.step < self._next_trial:
            return None
        self._next_trial = _TRIAL_SPACING * self._trainer.step
        self._good_trial = None
        return self._trial()
