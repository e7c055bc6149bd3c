"""The training loop: collect, update, save. Start reading here."""

import gc
import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import wait

from tiltyard.core import files, tags
from tiltyard.core.cleanup import run_all
from tiltyard.core.errors import CheckpointError, GameError
from tiltyard.core.games import GameQuit, Intermission
from tiltyard.core.result import Ending
from tiltyard.core.specs import BehaviorSpec, behavior_name, team_of
from tiltyard.core.steps import Aggregation, Report, Source
from tiltyard.metrics.returns import MeanReturn
from tiltyard.training import devices
from tiltyard.training.acting import Played
from tiltyard.training.build import build
from tiltyard.training.collector import Collector
from tiltyard.training.context import Context
from tiltyard.training.presence import Presence
from tiltyard.training.reporter import Reporter
from tiltyard.training.scoring.eval_schedule import EvalSchedule
from tiltyard.training.scoring.tournament import Tournament
from tiltyard.training.scoring.trials import Trials
from tiltyard.training.trainer import Trainer

log = logging.getLogger(__name__)

_PAUSE_S = 0.1  # that a step lasts, while a compilation is urgent


class Loop:
    """Runs all behaviors of a game. Each gets a `Trainer` when it first appears."""

    def __init__(self, collector: Collector, context: Context) -> None:
        self._collector = collector
        self._context = context
        self._timers = context.timers
        self._device = devices.prepare(context.options.torch_settings.device)
        self.trainers: dict[str, Trainer] = {}  # by name
        self._teams: dict[str, Trainer] = {}  # by key
        self._specs: dict[Source, BehaviorSpec] = {}
        self._next_interim_save = math.inf  # in seconds
        self._last_pause_ended = 0.0
        self._presence = Presence(context.options.env_settings.num_envs)
        playing = collector.games, self.trainers, context
        self.eval_schedule = EvalSchedule(context, Trials(*playing), Tournament(*playing))
        self.reporter = Reporter(context, self.trainers, self._presence)

    def run(self) -> Ending:
        """Train until all behaviors are done. Call `finish` afterwards, however this ends."""
        context = self._context
        time_limit = context.options.checkpoint_settings.stop_after or math.inf
        self._collector.configure(context.curriculum.parameters, reset=True)
        while not self._is_over():
            if context.stop.is_set():
                return "interrupted"
            if self._timers.elapsed > time_limit:
                return "time_limit"
            if not context.callbacks.call():
                return "callback"
            try:
                self._iterate()
            except Intermission:
                self._save_interim()
                self._timers.enter("starting")
            except GameQuit:
                return "game_quit"
        self.reporter.warn_of_unfinished()
        ending = self.eval_schedule.conclude()
        context.callbacks.call()
        return ending

    def _iterate(self) -> None:
        # Collect: observe, act, and answer. The games step again while we learn.
        reports = self._receive()
        if reports:
            self._add_trainers(reports)
            played = self._collector.answer(reports, self._teams)
            self._timers.enter("learning")
            self._collect(played)
            self._give_way_to_compiling()

            # Update, and save the checkpoints that are due by steps.
            for trainer in self.trainers.values():
                if trainer.has_work:
                    trainer.update()
                    trainer.summarize()
                    trainer.save()

            # Score the models, and change the lesson or the learning team.
            self.eval_schedule.stop_the_converged()
            self.eval_schedule.update()
            self._advance_curriculum()
            self._advance_league()
            self.reporter.warn_if_late()
            self._timers.enter("game" if self.trainers else "starting")

        # Save by the clock.
        if self._timers.elapsed >= self._next_interim_save and not self._context.saver.busy:
            self._save_interim()
            self._timers.enter("game")

    def finish(self) -> None:
        """Save every behavior, even if saving another fails."""
        self._timers.enter("saving")
        run_all(
            *(trainer.finish for trainer in self.trainers.values()),
            *(trainer.summaries.close for trainer in self.trainers.values()),
            self.eval_schedule.close,
            self._context.saver.close,
            self._write_timers,
        )

    def _receive(self) -> list[Report]:
        try:
            return self._collector.receive()
        except GameError:
            if self._context.stop.is_set():  # what stopped us has ended the game too
                return []
            raise

    def _add_trainers(self, reports: Sequence[Report]) -> None:
        """Teams share the trainer of their behavior."""
        new: dict[str, Trainer] = {}
        for report in reports:
            for key, spec in report.specs.items():
                if self._specs.get((report.game, key)) is spec:
                    continue
                name = behavior_name(key)
                trainer = self.trainers.get(name) or new.get(name)
                if not trainer:
                    log.info("Connected new brain: %s, with %s.", key, spec)
                    self._context.folder.check_distinct(name, self.trainers | new)
                    seen = {*self.trainers, *(behavior_name(k) for r in reports for k in r.specs)}
                    parts = build(name, spec, self._context, self._device, seen)
                    trainer = new[name] = Trainer(name, spec, parts, self._context)
                if spec != trainer.spec:
                    raise GameError(
                        f"'{key}' has {spec}, but other agents named '{name}' have "
                        f"{trainer.spec}. Make them alike, or give them different names."
                    )
                self._specs[report.game, key] = spec
                self._teams[key] = trainer
                trainer.add_team(key)
        if new:  # only now, so that a start that fails has nothing to save
            if not self.trainers:
                self._schedule_interim_save()
            self.trainers.update(new)
            self.eval_schedule.add(new.values())

    def _collect(self, played: Sequence[Played]) -> None:
        for report, choices in played:
            if choices:
                self._presence.see(choices)
            for trainer in self.trainers.values():
                if report.after_reset:
                    trainer.reset_game(report.game)
            if report.stats:
                self._add_stats(report)
            for key in report.terminals | report.decisions:
                decided = (report.decisions[key], choices[key]) if key in choices else None
                self._teams[key].collect((report.game, key), report.terminals.get(key), decided)

    def _give_way_to_compiling(self) -> None:
        """Many short pauses keep the Editor alive, where one long wait would freeze it.

        To play on without the updates would make a run depend on the speed of the machine.
        """
        learners = (trainer.learner for trainer in self.trainers.values() if trainer.learner)
        if urgent := [future for each in learners if (future := each.urgent_compilation)]:
            gc.freeze()  # compiling leaves so many objects that a collection takes as long as this
            wait(urgent, max(self._last_pause_ended + _PAUSE_S - time.monotonic(), 0))
            self._last_pause_ended = time.monotonic()

    def _add_stats(self, report: Report) -> None:
        """A term of the reward goes to its own behavior, and any other statistic to all."""
        latest = Aggregation.MOST_RECENT
        wanted = (s for s in report.stats if s.aggregation is not latest or report.game == 0)
        for key, stats in tags.by_key(wanted).items():
            for trainer in self.trainers.values():
                if key is None or trainer.learns_from(key):
                    trainer.summaries.add_stats(stats)

    def _advance_curriculum(self) -> None:
        curriculum = self._context.curriculum
        if not curriculum.lessons or self._context.options.checkpoint_settings.inference:
            return

        def mean_return(behavior: str, episodes: int) -> MeanReturn | None:
            return self.trainers[behavior].summaries.returns.of_lesson(episodes)

        progress = {name: t.step / t.settings.max_steps for name, t in self.trainers.items()}
        ratings = {name: t.elo for name, t in self.trainers.items() if t.elo is not None}
        if change := curriculum.advance(progress, ratings, mean_return):
            self._collector.configure(curriculum.parameters, change.reset)
            for trainer in self.trainers.values():
                trainer.begin_lesson()

    def _advance_league(self) -> None:
        if not self._context.league.order:
            return
        rated = [key for key, trainer in self._teams.items() if trainer.elo is not None]
        present = {team_of(key) for key in rated if not self._presence.has_left([key])}
        changed = self._context.league.change_team(absent=set(map(team_of, rated)) - present)
        if changed and not all(self._teams[key].settings.traits.all_teams_learn for key in rated):
            self._collector.configure(self._context.curriculum.parameters, reset=True)

    def _is_over(self) -> bool:
        """A behavior that has left the scene does not hold up those that have finished."""
        trainers = self.trainers.values()
        return any(trainer.done for trainer in trainers) and all(
            trainer.done or self._presence.has_left(trainer.teams) for trainer in trainers
        )

    def _save_interim(self) -> None:
        for trainer in self.trainers.values():
            trainer.save_interim()
        self.reporter.warn_of_stuck_lessons()
        self.eval_schedule.update()
        self._schedule_interim_save()

    def _schedule_interim_save(self) -> None:
        seconds = self._context.options.checkpoint_settings.checkpoint_seconds
        self._next_interim_save = self._timers.elapsed + (seconds or math.inf)

    def _write_timers(self) -> None:
        folder = self._context.folder
        if folder.begun and not folder.replacing:
            try:
                files.write(folder.timers_file, self._timers.as_json())
            except CheckpointError as error:
                log.warning("%s", error)
