"""`tiltyard record`: one agent's play as a demonstration, by the keyboard or its heuristic."""

import logging
import os
import secrets
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from tiltyard.config.run import RunOptions
from tiltyard.core import files, user_code
from tiltyard.core.errors import ConfigError, GameError, listing
from tiltyard.core.games import GameQuit
from tiltyard.core.interrupts import Interrupts
from tiltyard.core.specs import BehaviorSpec, behavior_name
from tiltyard.core.steps import Actions, Report, Steps
from tiltyard.tools.keyboard import Binding, Keyboard
from tiltyard.tools.viewer import Stage
from tiltyard.tools.window import Window
from tiltyard.training.curriculum import samplers
from tiltyard.wire.demo import DemoWriter

log = logging.getLogger(__name__)

_PATIENCE = 1000  # exchanges for the behavior that was asked for to appear


class Wishes(NamedTuple):
    behavior: str | None
    keys: Sequence[Binding] | None  # None for the heuristic; empty for the usual ones
    watched: bool
    episodes: float
    steps: float
    rate: float | None


def record(path: Path, options: RunOptions, wishes: Wishes) -> None:
    """What was played is kept however the game ends."""
    with ExitStack() as stack:
        interrupts = stack.enter_context(Interrupts())
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="tiltyard-")))
        tape = _Tape(path)
        session = _Session(options, scratch, wishes, tape, interrupts.stop)
        stack.callback(session.close)
        try:
            with suppress(KeyboardInterrupt, GameQuit):
                session.run()
        finally:  # before the game is closed, for which Windows may leave no time
            interrupts.shielded = True
            tape.keep()


class _Tape:
    """Records go to a draft beside the output, which is readable even if this process is killed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._draft = path.with_name(f"unfinished-{secrets.token_hex(4)}.demo")
        self._writer: DemoWriter | None = None
        self.returns: list[float] = []
        self.steps, self._return = 0, 0.0
        self.previous: Actions | None = None  # in this episode

    def write(self, key: str, spec: BehaviorSpec, record: Steps, done: bool) -> None:
        if not self._writer:
            self._draft.parent.mkdir(parents=True, exist_ok=True)
            self._writer = DemoWriter(self._draft.open("xb"), self._path.stem, key, spec)
        nothing = Actions(
            np.zeros(spec.actions.continuous), np.zeros(len(spec.actions.branches), int)
        )
        self._writer.write(record, done, self.previous or nothing)
        if self.previous:
            self.steps += 1
            self._return += (record.reward + record.group_reward).item()
        if done:
            self.returns.append(self._return)
            log.info("Episode %d ended with a return of %.3f.", len(self.returns), self._return)
            self.previous, self._return = None, 0.0

    def keep(self) -> None:
        path = self._path
        if self._writer:
            self._writer.close()
        if not self.steps:
            files.remove(self._draft)
            log.warning("No step was played, so nothing was written.")
            return
        try:
            with self._draft.open("ab") as file:
                os.fsync(file.fileno())
            files.move(self._draft, path)
        except OSError as error:
            raise ConfigError(
                f"Cannot write {path}: {error.strerror}. The recording is in {self._draft}."
            ) from error
        log.info("Wrote %d steps and %d whole episodes to %s", self.steps, len(self.returns), path)


class _Session:
    """The other agents play by their heuristics, or do nothing if the game is not an Academy."""

    def __init__(
        self, options: RunOptions, logs: Path, wishes: Wishes, tape: _Tape, stop: threading.Event
    ) -> None:
        self._stop = stop
        self._wishes, self._tape, self._exchanges = wishes, tape, 0
        self._stage = Stage(options, logs, self._show if wishes.watched else None)
        parameters = samplers(options.final_parameters, options.env_settings.seed)
        self._stage.games.configure(parameters, reset=True)
        self._window: Window | None = None
        self._keyboard: Keyboard | None = None
        self._key: str | None = None
        self._agent = -1

    def run(self) -> None:
        tape, wishes = self._tape, self._wishes
        while len(tape.returns) < wishes.episodes and tape.steps < wishes.steps:
            if self._stop.is_set():
                return
            reports = self._stage.games.receive()
            for report in reports:
                self._choose_behavior(report)
            self._stage.see(reports)
            for report in reports:
                self._stage.games.send(report.game, self._answer(report))

    def close(self) -> None:
        for part in filter(None, [self._stage.games, self._window]):
            part.close()

    def _choose_behavior(self, report: Report) -> None:
        if self._key or not report.decisions:
            return
        wanted, self._exchanges = self._wishes.behavior, self._exchanges + 1
        self._key = next((k for k in report.decisions if wanted in (None, behavior_name(k))), None)
        if not self._key and self._exchanges > _PATIENCE:
            names = listing(dict.fromkeys(map(behavior_name, report.specs)))
            raise ConfigError(f"The game has no behavior '{wanted}'. It has {names}.")
        if self._key and self._wishes.keys is not None:
            self._keyboard = Keyboard(self._wishes.keys, report.specs[self._key].actions)
            log.info("%s", self._legend.replace("\n", " "))
        elif self._key and not self._stage.academy:
            raise GameError(
                "Only a Python game's heuristic can be called from here. Use --keyboard, or in "
                "Unity add a Demonstration Recorder to the agent."
            )

    def _answer(self, report: Report) -> dict[str, Actions]:
        answer = {key: self._by_heuristic(key, report) for key in report.decisions}
        key, tape = self._key or "", self._tape
        if report.after_reset and tape.previous:
            raise GameError("The game has restarted, so the recording ends here.")
        if (ended := report.terminals.get(key)) and tape.previous and self._agent in ended.agent:
            tape.write(key, report.specs[key], ended.only(ended.agent == self._agent), done=True)
        if not (steps := report.decisions.get(key)) or len(tape.returns) >= self._wishes.episodes:
            return answer
        if not tape.previous and self._agent not in steps.agent and self._may_change(report):
            self._agent = int(steps.agent[0])
        for row in np.flatnonzero(steps.agent == self._agent):
            tape.write(key, report.specs[key], steps.only(steps.agent == self._agent), done=False)
            continuous, discrete = answer[key]
            if self._keyboard:
                continuous[row], discrete[row] = self._by_keyboard(steps.action_mask[row])
            tape.previous = Actions(continuous[row].copy(), discrete[row].copy())
        return answer

    def _may_change(self, report: Report) -> bool:
        """An agent that was disabled comes back under another id."""
        return not (
            self._key in report.terminals and self._agent in report.terminals[self._key].agent
        )

    def _by_heuristic(self, key: str, report: Report) -> Actions:
        steps, spec = report.decisions[key], report.specs[key].actions
        first_allowed = [steps.action_mask[:, start:end].argmax(1) for start, end in spec.spans]
        discrete = np.array(first_allowed, np.int64).T.reshape(len(steps.agent), len(spec.spans))
        actions = Actions(np.zeros((len(steps.agent), spec.continuous)), discrete)
        if not (academy := self._stage.academy):
            return actions
        rows = {agent: row for row, agent in enumerate(steps.agent.tolist())}
        for member in academy._stepper.members:
            if member.id in rows and (member.has_heuristic or not self._keyboard):
                if not member.has_heuristic and key == self._key:
                    raise GameError(
                        f"{member.label} has no heuristic. Write one, or use --keyboard."
                    )
                own = slice(rows[member.id], rows[member.id] + member.size)
                with user_code.blaming():
                    actions.continuous[own], actions.discrete[own] = member.by_heuristic()
        return actions

    def _by_keyboard(self, action_mask: np.typing.NDArray[np.bool_]) -> Actions:
        assert self._keyboard and self._window  # noqa: PT018
        keyboard, window = self._keyboard, self._window
        while not window.touched:  # there is time to find the window, and the keys
            self._show(paused=True)
        while not (actions := keyboard.actions(window.keys(not keyboard.waits), action_mask)):
            self._show(paused=True)
        return actions

    @property
    def _legend(self) -> str:
        bindings = self._keyboard.bindings if self._keyboard else ()
        return "\n".join(["Any key starts, and Escape ends. The keys are:", *map(str, bindings)])

    def _show(self, paused: bool = False) -> None:
        if not self._window:
            self._window = Window("Tiltyard is recording")
            for binding in self._wishes.keys or ():
                if not self._window.knows(binding.key):
                    raise ConfigError(f"There is no key '{binding.key}'. Try a, 1, left or space.")
        stage = self._stage
        rate = self._wishes.rate or (None if stage.is_unity and not paused else stage.rate)
        self._window.show(stage.picture(not self._window.is_ours), rate, self._legend)
        if self._window.closed or self._stop.is_set():
            raise GameQuit
