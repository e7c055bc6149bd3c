"""The training loop: receive, act, answer, and only then learn."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack

from tiltyard.core import files
from tiltyard.core.errors import CheckpointError, GameError, listing
from tiltyard.core.games import GameQuit, Intermission
from tiltyard.core.specs import BehaviorSpec, behavior_name
from tiltyard.core.steps import Aggregation, Report, Source
from tiltyard.run import advice, backend
from tiltyard.run.acting import Played
from tiltyard.run.arena import Arena
from tiltyard.run.context import Context
from tiltyard.run.referee import Referee
from tiltyard.run.result import Ending
from tiltyard.run.trainer import Trainer

log = logging.getLogger(__name__)

_LATE_S = 10.0  # of play, after which a configured behavior that has not appeared is pointed out


class Loop:
    def __init__(self, arena: Arena, context: Context) -> None:
        self._arena, self._context = arena, context
        self._device = backend.prepare(context.options.torch_settings.device)
        self.trainers: dict[str, Trainer] = {}  # replaced, never changed: the live view reads it
        self._teams: dict[str, Trainer] = {}  # by key
        self._known: dict[Source, BehaviorSpec] = {}
        self._save_at = self._roll_call_at = float("inf")
        self._exchanges = 0
        self._time_limit = context.options.checkpoint_settings.stop_after or float("inf")
        self.referee = Referee(context)

    def run(self) -> Ending:
        context, timers = self._context, self._context.timers
        self._arena.configure(context.curriculum.parameters, reset=True)
        while not (self.trainers and all(trainer.done for trainer in self.trainers.values())):
            if context.stop.is_set():
                return "interrupted"
            if timers.elapsed > self._time_limit:
                return "time_limit"
            try:
                reports = self._arena.receive()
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
            played = self._arena.answer(reports, self._teams)
            timers.enter("learning")  # the games are already stepping again
            self._record(played)
            self._follow_up()
            self._save_by_the_clock()
            timers.enter("game" if self.trainers else "starting")
        self.referee.conclude()
        return self.referee.ending

    def finish(self) -> None:
        """Save every behavior, even if saving another fails."""
        context = self._context
        context.timers.enter("saving")
        with ExitStack() as stack:
            if context.folder.begun:
                stack.callback(self._write_timers)
            stack.callback(context.saver.close)
            stack.callback(self.referee.close)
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

    def advise(self) -> None:
        trainers, options = self.trainers.values(), self._context.options
        if steps := sum(trainer.step - trainer.first_step for trainer in trainers):
            seconds, trained = self._context.timers.seconds(), [t.settings for t in trainers]
            log.info("%s", advice.account(seconds, steps))
            if account := self._arena.account():
                log.info("%s", account)
            remedies = advice.remedies(
                seconds, steps / self._exchanges, options.env_settings, trained
            )
            if remedies and not options.checkpoint_settings.inference:
                log.info("To go faster, %s.", "; or ".join(remedies))

    def _write_timers(self) -> None:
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
        self.referee.follow()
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
        if newcomers:  # all fit, so the folder may now be written to
            if not self.trainers:
                self._roll_call_at = self._context.timers.elapsed + _LATE_S
                self._wind_the_clock()
            self._context.folder.begin(trainer.name for trainer in newcomers)
            self.trainers = trainers
            for trainer in newcomers:
                trainer.summaries.open()
            self.referee.admit(newcomers)

    def _record(self, played: Sequence[Played]) -> None:
        for report, choices in played:
            self._exchanges += bool(choices)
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
        self.referee.follow()
        if curriculum.lessons and not context.options.checkpoint_settings.inference:
            progress = {name: t.step / t.settings.max_steps for name, t in self.trainers.items()}
            ratings = {name: t.elo for name, t in self.trainers.items() if t.elo is not None}
            if change := curriculum.advance(progress, ratings):
                self._arena.configure(curriculum.parameters, change.reset)
                for trainer in self.trainers.values():
                    trainer.begin_lesson()
        if context.league.change_team():
            self._arena.configure(curriculum.parameters, reset=True)
        if context.timers.elapsed > self._roll_call_at:
            self._roll_call_at = float("inf")
            self.roll_call("has not appeared so far")


def _in_groups(name: str, reports: Sequence[Report]) -> bool:
    deciding = (each for report in reports for each in report.decisions.items())
    return any(steps.group.any() for key, steps in deciding if behavior_name(key) == name)
