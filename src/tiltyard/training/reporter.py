"""What the user is told of a run as a whole: what holds it up, and how it ended."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace

from tiltyard.config.parameters import CompletionCriteria
from tiltyard.core.errors import listing
from tiltyard.core.result import BehaviorResult, TrainResult
from tiltyard.metrics import advice
from tiltyard.training.context import Context
from tiltyard.training.presence import Presence
from tiltyard.training.scoring.outcome import outcome
from tiltyard.training.trainer import Trainer

log = logging.getLogger(__name__)

_LATE_S = 10.0  # of play, after which a configured behavior that has not appeared is pointed out
_ENDINGS = {
    "callback": "A callback has stopped the run.",
    "game_quit": "The game has quit.",
    "interrupted": "Interrupted.",
    "time_limit": "The time is up.",
}


class Reporter:
    """It only reads, and writes to the log. `trainers` is the loop's own, and grows with it."""

    def __init__(
        self, context: Context, trainers: Mapping[str, Trainer], presence: Presence
    ) -> None:
        self._context = context
        self._trainers = trainers
        self._presence = presence
        self._late_at: float | None = None
        self._stuck_lessons: set[str] = set()

    def warn_if_late(self) -> None:
        """Warn once, soon after play has begun, about missing behaviors and stuck lessons."""
        now = self._context.timers.elapsed
        if self._late_at is None and self._trainers:
            self._late_at = now + _LATE_S
        if self._late_at is not None and now > self._late_at:
            self._late_at = math.inf
            self._warn_of_absent("has not appeared so far")
            self.warn_of_stuck_lessons()

    def warn_of_unfinished(self) -> None:
        for name, trainer in self._trainers.items():
            if not trainer.done:
                message = "'%s' has left the scene at step %d, so the run ends without it."
                log.warning(message, name, trainer.step)

    def warn_of_stuck_lessons(self, at_the_end: bool = False) -> None:
        if not self._trainers or self._context.options.checkpoint_settings.inference:
            return
        for lesson, criteria in self._context.curriculum.waiting():
            reason = self._why_stuck(criteria, at_the_end)
            if reason and lesson not in self._stuck_lessons:
                self._stuck_lessons.add(lesson)
                log.warning("%s cannot end: %s.", lesson, reason)

    def report_end(
        self, result: TrainResult, played: Mapping[str, float], collector_report: str | None
    ) -> TrainResult:
        """Write the last lines of a run. Returns the result with its verdicts."""
        if result.ended_by in _ENDINGS:
            log.info("%s", _ENDINGS[result.ended_by])
        self._warn_of_absent("never appeared, and was not trained")
        self.warn_of_stuck_lessons(at_the_end=True)
        self._report_speed(collector_report)
        for name, behavior in result.behaviors.items():
            _report_behavior(name, behavior)
        behaviors = {
            name: self._judged(name, each, played.get(name))
            for name, each in result.behaviors.items()
        }
        return replace(result, behaviors=behaviors)

    def _judged(self, name: str, result: BehaviorResult, played: float | None) -> BehaviorResult:
        trainer = self._trainers[name]
        if not (result.best_model and trainer.has_played):
            return result
        judged = outcome(trainer, result.best_score, played, self._context)
        lines = [*(judged.lines if judged else ()), f"The model to ship is {result.best_model}"]
        log.info("%s", "\n  ".join(lines))
        return replace(result, verdict=judged.verdict if judged else None)

    def _warn_of_absent(self, what: str) -> None:
        absent = [name for name in self._context.options.behaviors if name not in self._trainers]
        if absent and self._trainers:
            message = "%s in the configuration %s. The game has %s."
            log.warning(message, listing(absent), what, listing(self._trainers))

    def _report_speed(self, collector_report: str | None) -> None:
        trainers, options = self._trainers.values(), self._context.options
        steps = sum(trainer.step - trainer.first_step for trainer in trainers)
        if not steps:
            return
        seconds = self._context.timers.seconds()
        log.info("%s", advice.time_report(seconds, steps))
        if collector_report:
            log.info("%s", collector_report)
        agents = steps / self._presence.exchanges
        trained = [trainer.settings for trainer in trainers]
        remedies = advice.remedies(seconds, agents, options.env_settings, trained)
        if remedies and not options.checkpoint_settings.inference:
            log.info("To go faster, %s.", "; or ".join(remedies))

    def _why_stuck(self, criteria: CompletionCriteria, at_the_end: bool) -> str | None:
        name = criteria.behavior
        trainer = self._trainers.get(name)
        if not trainer:
            return f"it waits for '{name}', and the game has only {listing(self._trainers)}"
        if criteria.measure == "progress" and criteria.threshold >= 1:
            return "it waits for a progress of 1, which is the end of the run"
        if self._presence.has_left(trainer.teams):
            return f"it waits for '{name}', which has left the scene"
        if not (at_the_end and trainer.done and trainer.has_played):
            return None
        returns = trainer.summaries.returns
        needed = max(criteria.min_lesson_length, criteria.measure in ("reward", "group_reward"))
        if returns.ended < needed:
            return f"it needs {needed:,} episodes, and '{name}' has ended {returns.ended:,}"
        mean = returns.latest()
        if criteria.measure == "group_reward" and mean and not mean.group_reward:
            return f"it waits for a group reward, and '{name}' has earned none"
        return None


def _report_behavior(name: str, result: BehaviorResult) -> None:
    if result.best_score is not None:
        message = "%s was at its best at step %d, with a score of %.3f: %s"
        log.info(message, name, result.best_step, result.best_score, result.best_model)
    figures = {
        "reward": result.mean_reward,
        "group reward": result.mean_group_reward,
        "ELO": result.elo,
    }
    reward = "".join(f", {label} {x:.3f}" for label, x in figures.items() if x is not None)
    if result.mean_reward is None:
        reward += ". Too few episodes have ended for a mean reward"
    model = f" The last model is {result.model}" if result.model else ""
    log.info("%s ended at step %d%s.%s", name, result.steps, reward, model)
