"""The training loop: receive, act, answer, and only then learn."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack

from tiltyard.core import files
from tiltyard.core.errors import CheckpointError, GameError, listing
from tiltyard.core.games import GameQuit, Games, Intermission
from tiltyard.core.specs import BehaviorSpec, behavior_name
from tiltyard.core.steps import Actions, Aggregation, Report, Source, Steps
from tiltyard.learn.policy import Policy
from tiltyard.learn.roster import Choices
from tiltyard.run import advice, backend
from tiltyard.run.context import Context
from tiltyard.run.referee import Referee
from tiltyard.run.result import Ending
from tiltyard.run.trainer import Trainer

log = logging.getLogger(__name__)

_LATE_S = 10.0  # of play, after which a configured behavior that has not appeared is pointed out

Decided = dict[Source, tuple[Steps, Choices]]


class Loop:
    def __init__(self, games: Games, context: Context) -> None:
        self._games, self._context = games, context
        self._device = backend.prepare(context.options.torch_settings.device)
        self.trainers: dict[str, Trainer] = {}  # replaced, never changed: the live view reads it
        self._known: dict[Source, tuple[BehaviorSpec, Trainer]] = {}
        self._save_at = self._roll_call_at = float("inf")
        self._exchanges = 0
        self._time_limit = context.options.checkpoint_settings.stop_after or float("inf")
        self.referee = Referee(context)

    def run(self) -> Ending:
        context, timers = self._context, self._context.timers
        self._games.configure(context.curriculum.parameters, reset=True)
        while not (self.trainers and all(trainer.done for trainer in self.trainers.values())):
            if context.stop.is_set():
                return "interrupted"
            if timers.elapsed > self._time_limit:
                return "time_limit"
            try:
                reports = self._games.receive()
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
            self._exchanges += sum(1 for report in reports if report.decisions)
            timers.enter("acting")
            decided = self._act(reports)
            timers.enter("learning")  # the games are already stepping again
            self._record(reports, decided)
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
                known = self._known.get((report.game, key))
                if known and known[0] is spec:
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
                self._known[report.game, key] = spec, trainers[name]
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

    def _act(self, reports: Sequence[Report]) -> Decided:
        """One forward pass for each policy, over all games that are ready."""
        waiting: dict[tuple[Trainer, Policy], list[tuple[Source, Steps]]] = defaultdict(list)
        for report in reports:
            for trainer in self.trainers.values() if report.after_reset else ():
                trainer.start_over(report.game)
            for key, steps in report.terminals.items():
                self._known[report.game, key][1].memories.end_episodes((report.game, key), steps)
            for key, steps in report.decisions.items():
                trainer = self._known[report.game, key][1]
                waiting[trainer, trainer.policy_for(key)].append(((report.game, key), steps))
        answers: dict[int, dict[str, Actions]] = {report.game: {} for report in reports}
        decided = {}
        for (trainer, policy), parts in waiting.items():
            (continuous, discrete), (action, log_prob, memory), *_ = trainer.act(policy, parts)
            start = 0
            for (game, key), steps in parts:
                rows = slice(start, start := start + len(steps.agent))
                answers[game][key] = Actions(continuous[rows], discrete[rows])
                decided[game, key] = steps, Choices(action[rows], log_prob[rows], memory[rows])
        self._context.timers.enter("game" if self.trainers else "starting")
        for game, actions in answers.items():
            self._games.send(game, actions)
        return decided

    def _record(self, reports: Sequence[Report], decided: Decided) -> None:
        for report in reports:
            for trainer in self.trainers.values():
                if report.after_reset:
                    trainer.forget(report.game)
                for tag, value, aggregation in report.stats:
                    if aggregation is not Aggregation.MOST_RECENT or report.game == 0:
                        trainer.summaries.period.add(tag, value, aggregation)
            for key in report.terminals | report.decisions:
                source = report.game, key
                self._known[source][1].note(source, report.terminals.get(key), decided.get(source))

    def _follow_up(self) -> None:
        context, curriculum = self._context, self._context.curriculum
        for trainer in self.trainers.values():
            trainer.do_what_is_due()
        self.referee.follow()
        if curriculum.lessons and not context.options.checkpoint_settings.inference:
            progress = {name: t.step / t.settings.max_steps for name, t in self.trainers.items()}
            ratings = {name: t.elo for name, t in self.trainers.items() if t.elo is not None}
            if change := curriculum.advance(progress, ratings):
                self._games.configure(curriculum.parameters, change.reset)
                for trainer in self.trainers.values():
                    trainer.begin_lesson()
        if context.league.change_team():
            self._games.configure(curriculum.parameters, reset=True)
        if context.timers.elapsed > self._roll_call_at:
            self._roll_call_at = float("inf")
            self.roll_call("has not appeared so far")


def _in_groups(name: str, reports: Sequence[Report]) -> bool:
    deciding = (each for report in reports for each in report.decisions.items())
    return any(steps.group.any() for key, steps in deciding if behavior_name(key) == name)
