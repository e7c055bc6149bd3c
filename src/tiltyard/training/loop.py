"""The training loop: receive, act, answer, and only then learn."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack

from tiltyard.config.parameters import CompletionCriteria
from tiltyard.core import files
from tiltyard.core.errors import CheckpointError, GameError, listing
from tiltyard.core.games import GameQuit, Intermission
from tiltyard.core.result import Ending
from tiltyard.core.specs import BehaviorSpec, behavior_name, team_of
from tiltyard.core.steps import Aggregation, Report, Source
from tiltyard.evaluation.schedule import EvalSchedule
from tiltyard.metrics import advice
from tiltyard.metrics.returns import MeanReturn
from tiltyard.training import devices
from tiltyard.training.acting import Played
from tiltyard.training.collector import Collector
from tiltyard.training.context import Context
from tiltyard.training.presence import Presence
from tiltyard.training.trainer import Trainer

log = logging.getLogger(__name__)

_LATE_S = 10.0  # of play, after which a configured behavior that has not appeared is pointed out


class Loop:
    def __init__(self, collector: Collector, context: Context) -> None:
        self._collector, self._context = collector, context
        self._device = devices.prepare(context.options.torch_settings.device)
        self.trainers: dict[str, Trainer] = {}  # replaced, never changed: the live view reads it
        self._teams: dict[str, Trainer] = {}  # by key
        self._known: dict[Source, BehaviorSpec] = {}
        self._save_at = self._roll_call_at = float("inf")
        self._presence = Presence(context.options.env_settings.num_envs)
        self._stuck_lessons: set[str] = set()
        self._time_limit = context.options.checkpoint_settings.stop_after or float("inf")
        self.eval_schedule = EvalSchedule(context)

    def run(self) -> Ending:
        context, timers = self._context, self._context.timers
        self._collector.configure(context.curriculum.parameters, reset=True)
        while not self._is_over():
            if context.stop.is_set():
                return "interrupted"
            if timers.elapsed > self._time_limit:
                return "time_limit"
            try:
                reports = self._collector.receive()
            except Intermission:
                self._save_interim()
                timers.enter("starting")
                continue
            except GameQuit:
                return "game_quit"
            except GameError:
                if context.stop.is_set():  # what stopped us has ended the game too
                    return "interrupted"
                raise
            if not reports:
                self._save_by_the_clock()
                continue
            self._admit(reports)
            played = self._collector.answer(reports, self._teams)
            timers.enter("learning")  # the games are already stepping again
            self._record(played)
            self._follow_up()
            self._save_by_the_clock()
            timers.enter("game" if self.trainers else "starting")
        for trainer in self.trainers.values():
            if not trainer.done:
                log.warning(
                    "'%s' has left the scene at step %d, so the run ends without it.",
                    trainer.name,
                    trainer.step,
                )
        self.eval_schedule.conclude()
        return self.eval_schedule.ending

    def finish(self) -> None:
        """Save every behavior, even if saving another fails."""
        context = self._context
        context.timers.enter("saving")
        with ExitStack() as stack:
            stack.callback(self._write_timers)
            stack.callback(context.saver.close)
            stack.callback(self.eval_schedule.close)
            for trainer in reversed(self.trainers.values()):
                stack.callback(trainer.summaries.close)
                stack.callback(trainer.finish)

    def roll_call(self, verdict: str) -> None:
        absent = [name for name in self._context.options.behaviors if name not in self.trainers]
        if absent and self.trainers:
            log.warning(
                "%s in the configuration %s. The game has %s.",
                *(listing(absent), verdict, listing(self.trainers)),
            )

    def name_stuck_lessons(self, at_the_end: bool = False) -> None:
        if not self.trainers or self._context.options.checkpoint_settings.inference:
            return
        for lesson, criteria in self._context.curriculum.waiting():
            reason = self._why_stuck(criteria, at_the_end)
            if reason and lesson not in self._stuck_lessons:
                self._stuck_lessons.add(lesson)
                log.warning("%s cannot end: %s.", lesson, reason)

    def advise(self) -> None:
        trainers, options = self.trainers.values(), self._context.options
        if steps := sum(trainer.step - trainer.first_step for trainer in trainers):
            seconds, trained = self._context.timers.seconds(), [t.settings for t in trainers]
            log.info("%s", advice.account(seconds, steps))
            if account := self._collector.account():
                log.info("%s", account)
            remedies = advice.remedies(
                seconds, steps / self._presence.exchanges, options.env_settings, trained
            )
            if remedies and not options.checkpoint_settings.inference:
                log.info("To go faster, %s.", "; or ".join(remedies))

    def _is_over(self) -> bool:
        """A behavior that has left the scene does not hold up those that have finished."""
        trainers = self.trainers.values()
        return any(trainer.done for trainer in trainers) and all(
            trainer.done or self._has_left(trainer) for trainer in trainers
        )

    def _has_left(self, trainer: Trainer) -> bool:
        return all(map(self._presence.has_left, trainer.keys))

    def _absent_teams(self) -> set[int]:
        rated = [key for key, trainer in self._teams.items() if trainer.elo is not None]
        present = {team_of(key) for key in rated if not self._presence.has_left(key)}
        return set(map(team_of, rated)) - present

    def _why_stuck(self, criteria: CompletionCriteria, at_the_end: bool) -> str | None:
        name = criteria.behavior
        if not (trainer := self.trainers.get(name)):
            return f"it waits for '{name}', and the game has only {listing(self.trainers)}"
        if criteria.measure == "progress" and criteria.threshold >= 1:
            return "it waits for a progress of 1, which is the end of the run"
        if self._has_left(trainer):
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

    def _estimate(self, behavior: str, window: int) -> MeanReturn | None:
        return self.trainers[behavior].summaries.returns.of_lesson(window)

    def _write_timers(self) -> None:
        if not self._context.folder.begun or self._context.folder.replacing:
            return
        try:
            files.write(self._context.folder.timers_file, self._context.timers.as_json())
        except CheckpointError as error:
            log.warning("%s", error)

    def _save_by_the_clock(self) -> None:
        if self._context.timers.elapsed >= self._save_at and not self._context.saver.busy:
            self._save_interim()
            self._context.timers.enter("game")

    def _save_interim(self) -> None:
        for trainer in self.trainers.values():
            trainer.save_interim()
        self.name_stuck_lessons()
        self.eval_schedule.follow()
        self._wind_the_clock()

    def _wind_the_clock(self) -> None:
        if seconds := self._context.options.checkpoint_settings.checkpoint_seconds:
            self._save_at = self._context.timers.elapsed + seconds

    def _admit(self, reports: Sequence[Report]) -> None:
        """Give each behavior a trainer when it first appears. Teams share their behavior's."""
        trainers, newcomers = self.trainers, []
        for report in reports:
            for key, spec in report.specs.items():
                if self._known.get((report.game, key)) is spec:
                    continue
                name = behavior_name(key)
                if name not in trainers:
                    log.info("Connected new brain: %s, with %s.", key, spec)
                    self._context.folder.check_distinct(name, trainers)
                    grouped = _in_groups(name, reports)
                    newcomers.append(Trainer(name, spec, self._context, self._device, grouped))
                    trainers = trainers | {name: newcomers[-1]}
                if spec != trainers[name].spec:
                    raise GameError(
                        f"'{key}' has {spec}, but other agents named '{name}' have "
                        f"{trainers[name].spec}. Make them alike, or give them different names."
                    )
                self._known[report.game, key], self._teams[key] = spec, trainers[name]
                trainers[name].admit(key)
        if newcomers:
            if not self.trainers:
                self._roll_call_at = self._context.timers.elapsed + _LATE_S
                self._wind_the_clock()
            self.trainers = trainers
            self.eval_schedule.admit(newcomers)

    def _record(self, played: Sequence[Played]) -> None:
        for report, choices in played:
            if choices:
                self._presence.see(choices)
            for trainer in self.trainers.values():
                if report.after_reset:
                    trainer.forget(report.game)
                for tag, value, aggregation in report.stats:
                    if aggregation is not Aggregation.MOST_RECENT or report.game == 0:
                        trainer.summaries.period.add(tag, value, aggregation)
            for key in report.terminals | report.decisions:
                decided = (report.decisions[key], choices[key]) if key in choices else None
                self._teams[key].note((report.game, key), report.terminals.get(key), decided)

    def _follow_up(self) -> None:
        context, curriculum = self._context, self._context.curriculum
        for trainer in self.trainers.values():
            trainer.do_what_is_due()
        self.eval_schedule.follow()
        if curriculum.lessons and not context.options.checkpoint_settings.inference:
            progress = {name: t.step / t.settings.max_steps for name, t in self.trainers.items()}
            ratings = {name: t.elo for name, t in self.trainers.items() if t.elo is not None}
            if change := curriculum.advance(progress, ratings, self._estimate):
                self._collector.configure(curriculum.parameters, change.reset)
                for trainer in self.trainers.values():
                    trainer.begin_lesson()
        if context.league.order and context.league.change_team(self._absent_teams()):
            self._collector.configure(curriculum.parameters, reset=True)
        if context.timers.elapsed > self._roll_call_at:
            self._roll_call_at = float("inf")
            self.roll_call("has not appeared so far")
            self.name_stuck_lessons()


def _in_groups(name: str, reports: Sequence[Report]) -> bool:
    deciding = (each for report in reports for each in report.decisions.items())
    return any(steps.group.any() for key, steps in deciding if behavior_name(key) == name)
