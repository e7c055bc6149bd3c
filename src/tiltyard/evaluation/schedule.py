"""Scoring the behaviors of a run as they learn: to keep their best models, and to stop them."""

import json
import logging
import math
from collections.abc import Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from statistics import fmean

from tiltyard.checkpoints.store import Save
from tiltyard.core.errors import GameError, TiltyardError
from tiltyard.core.result import BehaviorResult, Ending
from tiltyard.evaluation.async_evaluator import AsyncEvaluator, Result, UntrainedError
from tiltyard.evaluation.best_model import BestModelTracker
from tiltyard.evaluation.episodes import estimate
from tiltyard.metrics.stats import EVALUATED, EVALUATED_LENGTH
from tiltyard.training.context import Context
from tiltyard.training.trainer import Trainer

log = logging.getLogger(__name__)

_LOOKS, _EVALUATIONS = 100, 20  # in a whole run, at least and by default


@dataclass
class _Entry:
    trainer: Trainer
    best: BestModelTracker
    saved_at: int  # the trainer's, when the best was last written
    next_look: float = 0
    examined_at: float = -1
    earlier: Save | None = None  # at the last look
    episodes: int = 0  # that had ended by then
    ending: Ending | None = None


class EvalSchedule:
    """The score is an evaluation's, or without those the smoothed reward or the rating."""

    def __init__(self, context: Context) -> None:
        self._context, options = context, context.options
        self._entries: dict[str, _Entry] = {}
        self._rules = rules = None if options.checkpoint_settings.inference else options.evaluation
        self._evaluator = rules and AsyncEvaluator(options, rules, context.folder.evaluation_logs)
        self._exam: tuple[Future[dict[str, Result]], dict[str, Save]] | None = None
        self._has_worked = False

    @property
    def ending(self) -> Ending:
        endings = (entry.ending for entry in self._entries.values())
        return next((each for each in endings if each and each != "max_steps"), "max_steps")

    def admit(self, trainers: Iterable[Trainer]) -> None:
        for trainer in trainers:
            if trainer.store:
                best = BestModelTracker(trainer.store, self._context.saver, trainer.step)
                self._entries[trainer.name] = entry = _Entry(trainer, best, trainer.saved_at)
                if trainer.done:  # before this resume, so it only plays along in evaluations
                    entry.ending, entry.examined_at = "max_steps", math.inf

    def follow(self) -> None:
        if self._exam and self._exam[0].done():
            self._collect()
        for entry in self._entries.values():
            trainer = entry.trainer
            if not entry.ending and (trainer.step >= entry.next_look or trainer.done):
                self._look(entry)
            if trainer.saved_at != entry.saved_at:
                entry.saved_at = trainer.saved_at
                entry.best.write()

    def conclude(self) -> None:
        """Wait for the evaluation of the final models."""
        self._collect()

    def close(self) -> None:
        """Once the trainers have finished. A run too short for a score has only its last model."""
        for entry in self._entries.values():
            trainer = entry.trainer
            if entry.best.step is None and trainer.has_played:
                entry.best.offer(trainer.snapshot(), None, "")
            entry.best.write()
        if self._evaluator:
            self._evaluator.close()

    def result(self, trainer: Trainer) -> BehaviorResult:
        entry, model = (
            self._entries.get(trainer.name),
            self._context.folder.best_model(trainer.name),
        )
        if not (entry and entry.best.step is not None and model.exists()):
            return trainer.result
        best = entry.best
        return replace(trainer.result, best_model=model, best_score=best.score, best_step=best.step)

    def _look(self, entry: _Entry) -> None:
        if entry.next_look == math.inf:
            return
        trainer, settings = entry.trainer, entry.trainer.settings
        if self._rules:
            self._examine()
        else:
            entry.next_look = trainer.step + min(settings.summary_freq, settings.max_steps / _LOOKS)
            self._go_by_training(entry)
        if trainer.done:
            entry.next_look = math.inf

    def _go_by_training(self, entry: _Entry) -> None:
        """The model of the look before gets the credit: the present one has not played yet."""
        trainer, curriculum = entry.trainer, self._context.curriculum
        returns, rated = trainer.summaries.returns, trainer.elo is not None
        method = json.dumps(["elo" if rated else "return", curriculum.lessons])
        earlier, entry.earlier = entry.earlier, trainer.snapshot()
        news, entry.episodes = returns.ended > entry.episodes, returns.ended
        if earlier and news and (mean := returns.score()):
            score = mean.total if earlier.elo is None else earlier.elo
            entry.best.offer(earlier, score, method)
            if curriculum.finished:
                self._judge(entry, trainer.step, score)

    def _examine(self) -> None:
        """One at a time, so training waits if the last is still under way."""
        assert self._evaluator and self._rules  # noqa: PT018
        self._collect()
        entries = self._entries.values()
        if self._context.stop.is_set() or all(entry.ending for entry in entries):
            return
        saves = {name: entry.trainer.snapshot() for name, entry in self._entries.items()}
        for entry in entries:
            trainer = entry.trainer
            every = self._rules.every or max(trainer.settings.max_steps // _EVALUATIONS, 1)
            entry.next_look = math.inf if trainer.done else (trainer.step // every + 1) * every
        models = {name: (s.weights, self._entries[name].trainer.spec) for name, s in saves.items()}
        self._exam = self._evaluator.submit(models), saves

    def _collect(self) -> None:
        if not self._exam:
            return
        (future, saves), self._exam = self._exam, None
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
            if saves[name].step > self._entries[name].examined_at:
                self._grade(self._entries[name], saves[name], result)

    def _grade(self, entry: _Entry, save: Save, result: Result) -> None:
        assert self._rules
        entry.examined_at, options = save.step, self._context.options
        returns = estimate([episode.reward for episode in result.episodes])
        length = fmean(max(episode.decisions - 1, 0) for episode in result.episodes)
        entry.trainer.summaries.write_apart(
            save.step, {EVALUATED: returns.mean, EVALUATED_LENGTH: length}
        )
        # Against itself a model earns the same however good it is.
        rating = save.elo if result.teams > 1 else None
        terms = self._rules.model_dump(
            include={"deterministic", "max_episode_steps", "env_path", "env_args"}
        )
        parameters = {name: each.model_dump() for name, each in options.final_parameters.items()}
        method = json.dumps(["evaluation" if rating is None else "elo", terms, parameters])
        score = returns.mean if rating is None else rating
        is_best = entry.best.offer(save, score, method)
        entry.best.write()
        log.info(
            "%s. Evaluation at step %d. Mean return: %s.%s",
            *(entry.trainer.name, save.step, returns, " The best so far." * is_best),
        )
        self._judge(entry, save.step, score)

    def _judge(self, entry: _Entry, step: int, score: float) -> None:
        if not entry.trainer.done and (ending := entry.best.verdict(step, score)):
            entry.ending = ending
            entry.trainer.retire()
