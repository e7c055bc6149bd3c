"""Scoring the behaviors of a run as they learn: to keep their best models, and to stop them."""

import json
import logging
import math
from collections.abc import Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

from tiltyard.checkpoints.snapshots import Snapshot
from tiltyard.core.errors import GameError, TiltyardError
from tiltyard.core.games import GameQuit
from tiltyard.core.result import BehaviorResult, Ending
from tiltyard.evaluation.async_evaluator import AsyncEvaluator, Result, UntrainedError
from tiltyard.evaluation.best_model import BestModelTracker
from tiltyard.evaluation.episodes import estimate
from tiltyard.metrics.stats import EVALUATED, EVALUATED_LENGTH
from tiltyard.training.context import Context
from tiltyard.training.scoring.convergence import Convergence
from tiltyard.training.scoring.outcome import target_of
from tiltyard.training.scoring.tournament import Tournament
from tiltyard.training.scoring.trials import Trials
from tiltyard.training.trainer import Trainer

log = logging.getLogger(__name__)

_CHECKS = 100  # of the training reward in a whole run, at least
_EVALUATIONS = 20  # in a whole run, by default


@dataclass
class _Entry:
    """How far one behavior has been scored."""

    trainer: Trainer
    best: BestModelTracker
    convergence: Convergence
    saved_at: int  # the trainer's, when the best was last written
    next_check: float = 0
    evaluated_at: float = -1
    previous: Snapshot | None = None  # at the last check
    episodes: int = 0  # that had ended by then
    ending: Ending | None = None


class EvalSchedule:
    """The score is an evaluation's, or without those the mean training reward or the rating."""

    def __init__(self, context: Context, trials: Trials, tournament: Tournament) -> None:
        self._tournament = tournament
        self._trials = trials
        self._context = context
        options = context.options
        self._entries: dict[str, _Entry] = {}
        self._settings = None if options.checkpoint_settings.inference else options.evaluation
        logs = context.folder.evaluation_logs
        self._evaluator = self._settings and AsyncEvaluator(options, self._settings, logs)
        self._running: tuple[Future[dict[str, Result]], dict[str, Snapshot]] | None = None
        self._has_worked = False
        self.played: dict[str, float] = {}  # by behavior: its best model's return, if it has played

    def add(self, trainers: Iterable[Trainer]) -> None:
        for trainer in trainers:
            if trainer.store:
                best = BestModelTracker(trainer.store, self._context.saver, trainer.step)
                trial = partial(self._trials.during_training, trainer.name)
                keep = partial(self._offer_trial, trainer.name)
                convergence = Convergence(trainer, trial, keep, target_of(trainer, self._context))
                entry = _Entry(trainer, best, convergence, trainer.saved_at)
                self._entries[trainer.name] = entry
                if trainer.done:  # before this resume, so it only plays along in evaluations
                    entry.ending = "max_steps"
                    entry.evaluated_at = math.inf

    def update(self) -> None:
        """Take the results that have come, and score the behaviors that are due."""
        if self._running and self._running[0].done():
            self._wait_for_results()
        if not self._evaluator:
            self._tournament.enter_models()
        for entry in self._entries.values():
            trainer = entry.trainer
            is_due = trainer.step >= entry.next_check or trainer.done
            if is_due and not entry.ending and entry.next_check < math.inf:
                if self._evaluator:
                    self._start_evaluation()
                else:
                    self._score_by_training(entry)
                if trainer.done:
                    entry.next_check = math.inf
            if trainer.saved_at != entry.saved_at:
                entry.saved_at = trainer.saved_at
                entry.best.write()

    def stop_the_converged(self) -> None:
        """It may play a trial, so call it only when all reports of the games are answered."""
        for entry in self._entries.values():
            trainer = entry.trainer
            if trainer.done or entry.convergence.is_reached or not trainer.settings.ends_by_itself:
                continue
            if entry.convergence.check(self._context.curriculum.finished):
                log.info("'%s' stops, as it no longer improves.", trainer.name)
                trainer.cool_down()

    def conclude(self) -> Ending:
        """Score the final models, and say why training has ended."""
        self._wait_for_results()
        entries = self._entries.values()
        if not self._evaluator:
            trackers = {entry.trainer.name: entry.best for entry in entries}
            try:
                self.played = self._trials.settle(trackers)
                self._tournament.settle(trackers)
            except (GameQuit, TiltyardError, OSError) as error:  # the run itself is saved
                log.warning("The models were not compared. %s", str(error) or "Play has stopped.")
        endings = ("plateau" if e.convergence.is_reached else e.ending for e in entries)
        return next((each for each in endings if each and each != "max_steps"), "max_steps")

    def close(self) -> None:
        """Once the trainers have finished. A run too short for a score has only its last model."""
        for entry in self._entries.values():
            if entry.best.step is None and entry.trainer.has_played:
                entry.best.offer(entry.trainer.snapshot(), score=None, method="")
            entry.best.write()
        if self._evaluator:
            self._evaluator.close()

    def result(self, trainer: Trainer) -> BehaviorResult:
        """The trainer's result, with its best model."""
        result = trainer.result()
        entry = self._entries.get(trainer.name)
        model = self._context.folder.best_model(trainer.name)
        if not (entry and entry.best.step is not None and model.exists()):
            return result
        return replace(
            result, best_model=model, best_score=entry.best.score, best_step=entry.best.step
        )

    def _score_by_training(self, entry: _Entry) -> None:
        """The model of the check before gets the credit: the present one has not played yet."""
        trainer, curriculum = entry.trainer, self._context.curriculum
        settings, returns = trainer.settings, trainer.summaries.returns
        length = max(2 * trainer.step, 50_000) if settings.ends_by_itself else settings.max_steps
        entry.next_check = trainer.step + min(settings.summary_freq, length / _CHECKS)
        previous, entry.previous = entry.previous, trainer.snapshot()
        if previous and trainer.starts_trained and entry.best.step is None and not returns.score():
            entry.previous = previous  # so that the first score is that of the starting model
        has_new_episodes = returns.ended > entry.episodes or trainer.plays_itself
        entry.episodes = returns.ended
        mean = returns.score() if previous and has_new_episodes else None
        if previous and mean:
            previous = entry.previous if trainer.plays_itself else previous
            score = mean.total if previous.elo is None else previous.elo
            method = _method(
                trainer, "return" if trainer.elo is None else "elo", curriculum.lessons
            )
            _offer(entry, previous, score, method)
            if curriculum.finished:
                self._stop_if_due(entry, trainer.step, score)

    def _offer_trial(self, name: str, score: float) -> None:
        if not self._evaluator:
            entry = self._entries[name]
            method = _method(entry.trainer, "return", self._context.curriculum.lessons)
            entry.best.offer(entry.trainer.snapshot(), score, method)

    def _start_evaluation(self) -> None:
        """One runs at a time, so training waits if the last is still under way."""
        assert self._evaluator and self._settings  # noqa: PT018
        self._wait_for_results()
        if self._context.stop.is_set() or all(entry.ending for entry in self._entries.values()):
            return
        snapshots, models = {}, {}
        for name, entry in self._entries.items():
            trainer = entry.trainer
            every = self._settings.every or _evaluation_interval(trainer)
            entry.next_check = math.inf if trainer.done else (trainer.step // every + 1) * every
            snapshots[name] = trainer.snapshot()
            models[name] = snapshots[name].weights, trainer.spec
        self._running = self._evaluator.submit(models), snapshots
        if self._context.folder.replacing and not self._has_worked:
            self._wait_for_results()  # at step 0, so that a wrong setup replaces no earlier run

    def _wait_for_results(self) -> None:
        if not self._running:
            return
        future, snapshots = self._running
        self._running = None
        self._context.timers.enter("game")
        while not wait([future], 0.1).done:
            if self._context.stop.is_set():
                return
        try:
            results = future.result()
        except Exception as error:  # it must not cost the run, unless it was set up wrongly
            problem = str(error) or "Its game has quit."
            is_ours = isinstance(error, TiltyardError) and not isinstance(error, UntrainedError)
            if is_ours and not (self._has_worked or self._context.stop.is_set()):
                raise GameError(f"Evaluation cannot start. {problem}") from error
            log.warning("An evaluation has failed, and training goes on. %s", problem)
            return
        self._has_worked = True
        for name, result in results.items():
            if snapshots[name].step > self._entries[name].evaluated_at:
                self._score_by_evaluation(self._entries[name], snapshots[name], result)

    def _score_by_evaluation(self, entry: _Entry, snapshot: Snapshot, result: Result) -> None:
        assert self._settings
        entry.evaluated_at = step = snapshot.step
        returns = estimate([episode.reward for episode in result.episodes])
        length = fmean(max(episode.decisions - 1, 0) for episode in result.episodes)
        entry.trainer.summaries.write_at(step, {EVALUATED: returns.mean, EVALUATED_LENGTH: length})
        # Against itself a model gets the same return however good it is.
        rating = snapshot.elo if result.teams > 1 else None
        terms = self._settings.model_dump(
            include={"deterministic", "max_episode_steps", "env_path", "env_args"}
        )
        final_parameters = self._context.options.final_parameters
        parameters = {name: each.model_dump() for name, each in final_parameters.items()}
        method = _method(
            entry.trainer, "evaluation" if rating is None else "elo", terms, parameters
        )
        score = returns.mean if rating is None else rating
        remark = " The best so far." if _offer(entry, snapshot, score, method) else ""
        if rating is None and remark:
            self.played[entry.trainer.name] = score
        entry.best.write()
        name = entry.trainer.name
        log.info("%s. Evaluation at step %d. Mean return: %s.%s", name, step, returns, remark)
        self._stop_if_due(entry, step, score)

    def _stop_if_due(self, entry: _Entry, step: int, score: float) -> None:
        ending = None if entry.trainer.done else entry.best.reason_to_stop(step, score)
        if ending:
            entry.ending = ending
            entry.trainer.stop_early()


def _offer(entry: _Entry, snapshot: Snapshot, score: float, method: str) -> bool:
    """Until a tournament shows otherwise, the last model of `auto`'s self-play is its best."""
    if entry.trainer.plays_itself and score == snapshot.elo:
        entry.best.take(snapshot, score)
        return True
    return entry.best.offer(snapshot, score, method)


def _method(trainer: Trainer, *terms: object) -> str:
    """How a score was measured. One from before the rewards changed compares with none after."""
    changes = trainer.rewards.changes
    return json.dumps([*terms, changes] if changes else terms)


def _evaluation_interval(trainer: Trainer) -> int:
    """Without an end, it grows with the run."""
    settings = trainer.settings
    if settings.ends_by_itself:
        return max(trainer.step // _EVALUATIONS * 2, settings.summary_freq)
    return max(settings.max_steps // _EVALUATIONS, 1)
