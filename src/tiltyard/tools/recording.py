"""`tiltyard record`: one agent's play as a demonstration, by the keyboard or its heuristic."""

import logging
import os
import secrets
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from tiltyard.config.parameters import samplers
from tiltyard.config.run import RunOptions
from tiltyard.core import files, user_code
from tiltyard.core.errors import ConfigError, GameError, listing
from tiltyard.core.games import GameQuit
from tiltyard.core.interrupts import Interrupts
from tiltyard.core.specs import BehaviorSpec, behavior_name
from tiltyard.core.steps import Actions, Bools, Report, Steps, idle_actions
from tiltyard.tools.keyboard import Binding, Keyboard
from tiltyard.tools.viewer import Viewer
from tiltyard.tools.window import Window
from tiltyard.wire.demo import DemoWriter

log = logging.getLogger(__name__)

_MAX_REPORTS_WITHOUT_BEHAVIOR = 1000  # before the behavior that was asked for is called unknown


class RecordSettings(NamedTuple):
    """What to record, and for how long. A limit may be infinite."""

    behavior: str | None  # None for the first that decides
    bindings: Sequence[Binding] | None  # None for the heuristic; empty for the default keys
    window: bool
    max_episodes: float
    max_steps: float
    fps: float | None


def record(path: Path, options: RunOptions, settings: RecordSettings) -> None:
    """Writes the demonstration `path`. What was played is kept, however the game ends."""
    file = _DemoFile(path)
    with (
        Interrupts() as interrupts,
        TemporaryDirectory(prefix="tiltyard-") as logs,
        closing(_Recorder(options, Path(logs), settings, file, interrupts.stop)) as recorder,
    ):
        try:
            with suppress(KeyboardInterrupt, GameQuit):
                recorder.run()
        finally:  # before the game is closed, for which Windows may leave no time
            interrupts.shielded = True
            file.finish()


class _DemoFile:
    """Writes records to a draft beside the output. The draft stays readable after a kill."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._draft = path.with_name(f"unfinished-{secrets.token_hex(4)}.demo")
        self._writer: DemoWriter | None = None
        self._return = 0.0
        self.episodes = self.steps = 0
        self.last_action: Actions | None = None  # None between episodes

    def write(self, key: str, spec: BehaviorSpec, record: Steps, done: bool) -> None:
        """Adds one agent's record, with the action that led to it."""
        if not self._writer:
            self._draft.parent.mkdir(parents=True, exist_ok=True)
            self._writer = DemoWriter(self._draft.open("xb"), self._path.stem, key, spec)
        zeros = idle_actions(spec.actions, np.ones(spec.actions.choices, bool))
        self._writer.write(record, done, self.last_action or zeros)
        if self.last_action:
            self.steps += 1
            self._return += (record.reward + record.group_reward).item()
        if done:
            self.episodes += 1
            log.info("Episode %d ended with a return of %.3f.", self.episodes, self._return)
            self.last_action = None
            self._return = 0.0

    def finish(self) -> None:
        """Gives the draft its final name, or removes it if no step was played."""
        if self._writer:
            self._writer.close()
        if not self.steps:
            files.remove(self._draft)
            log.warning("No step was played, so nothing was written.")
            return
        try:
            with self._draft.open("ab") as file:
                os.fsync(file.fileno())
            files.move(self._draft, self._path)
        except OSError as error:
            raise ConfigError(
                f"Cannot write {self._path}: {error.strerror}. The recording is in {self._draft}."
            ) from error
        log.info(
            "Wrote %d steps and %d whole episodes to %s", self.steps, self.episodes, self._path
        )


class _Recorder:
    """Runs the game and records one agent. The others follow their heuristics, or are idle."""

    def __init__(
        self,
        options: RunOptions,
        logs: Path,
        settings: RecordSettings,
        file: _DemoFile,
        stop: threading.Event,
    ) -> None:
        self._settings = settings
        self._file = file
        self._stop = stop
        self._viewer = Viewer(options, logs, self._show if settings.window else None)
        parameters = samplers(options.final_parameters, options.env_settings.seed)
        self._viewer.games.configure(parameters, reset=True)
        self._window: Window | None = None
        self._keyboard: Keyboard | None = None
        self._reports_without_behavior = 0
        self._key = ""  # the behavior and team of the recorded agent, once it is chosen
        self._agent = -1

    def run(self) -> None:
        """Plays until a limit is reached or the user stops it."""
        file = self._file
        while file.episodes < self._settings.max_episodes and file.steps < self._settings.max_steps:
            if self._stop.is_set():
                return
            reports = self._viewer.games.receive()
            for report in reports:
                if report.decisions and not self._key:
                    self._choose_behavior(report)
            self._viewer.see(reports)
            for report in reports:
                actions = {key: self._heuristic_actions(key, report) for key in report.decisions}
                self._record(report, actions)
                self._viewer.games.send(report.game, actions)

    def close(self) -> None:
        self._viewer.games.close()
        if self._window:
            self._window.close()

    def _choose_behavior(self, report: Report) -> None:
        wanted = self._settings.behavior
        self._key = next((k for k in report.decisions if wanted in (None, behavior_name(k))), "")
        if not self._key:
            self._reports_without_behavior += 1
            if self._reports_without_behavior > _MAX_REPORTS_WITHOUT_BEHAVIOR:
                names = listing(dict.fromkeys(map(behavior_name, report.specs)))
                raise ConfigError(f"The game has no behavior '{wanted}'. It has {names}.")
        elif self._settings.bindings is not None:
            self._keyboard = Keyboard(self._settings.bindings, report.specs[self._key].actions)
            log.info("%s", self._instructions.replace("\n", " "))
        elif not self._viewer.academy:
            raise GameError(
                "Only a Python game's heuristic can be called from here. Use --keyboard, or in "
                "Unity add a Demonstration Recorder to the agent."
            )

    def _record(self, report: Report, actions: dict[str, Actions]) -> None:
        """Writes the agent's records. The keyboard, if it is used, replaces its `actions`."""
        key = self._key
        file = self._file
        if report.after_reset and file.last_action:
            raise GameError("The game has restarted, so the recording ends here.")
        terminals = report.terminals.get(key)
        done = terminals and self._agent in terminals.agent
        if terminals and done and file.last_action:
            record = terminals.only(terminals.agent == self._agent)
            file.write(key, report.specs[key], record, done=True)
        decisions = report.decisions.get(key)
        if not decisions or file.episodes >= self._settings.max_episodes:
            return
        # An agent that was disabled comes back under another id, so one may be chosen anew.
        if not (done or file.last_action or self._agent in decisions.agent):
            self._agent = int(decisions.agent[0])
        is_recorded = decisions.agent == self._agent
        for row in np.flatnonzero(is_recorded):
            file.write(key, report.specs[key], decisions.only(is_recorded), done=False)
            continuous, discrete = actions[key]
            if self._keyboard:
                continuous[row], discrete[row] = self._keyboard_actions(decisions.action_mask[row])
            file.last_action = Actions(continuous[row].copy(), discrete[row].copy())

    def _heuristic_actions(self, key: str, report: Report) -> Actions:
        decisions = report.decisions[key]
        actions = idle_actions(report.specs[key].actions, decisions.action_mask)
        academy = self._viewer.academy
        if not academy:
            return actions
        rows = {agent: row for row, agent in enumerate(decisions.agent.tolist())}
        for member in academy._registry.members:
            if member.id in rows and (member.has_heuristic or not self._keyboard):
                if not member.has_heuristic and key == self._key:
                    raise GameError(
                        f"{member.label} has no heuristic. Write one, or use --keyboard."
                    )
                span = slice(rows[member.id], rows[member.id] + member.size)
                with user_code.blaming():
                    actions.continuous[span], actions.discrete[span] = member.by_heuristic()
        return actions

    def _keyboard_actions(self, action_mask: Bools) -> Actions:
        """Waits for the first key, so that the user can find the window, and for each turn's."""
        assert self._keyboard and self._window  # noqa: PT018
        while True:
            if self._window.any_key_pressed:
                keys = self._window.keys(with_held=not self._keyboard.turn_based)
                if actions := self._keyboard.actions(keys, action_mask):
                    return actions
            self._show(paused=True)

    @property
    def _instructions(self) -> str:
        bindings = self._keyboard.bindings if self._keyboard else ()
        return "\n".join(["Any key starts, and Escape ends. The keys are:", *map(str, bindings)])

    def _show(self, paused: bool = False) -> None:
        if not self._window:
            self._window = Window("Tiltyard is recording")
            for binding in self._settings.bindings or ():
                if not self._window.has_key(binding.key):
                    raise ConfigError(f"There is no key '{binding.key}'. Try a, 1, left or space.")
        viewer = self._viewer
        # Unity keeps its own time while it runs.
        fps = self._settings.fps or (None if viewer.is_unity and not paused else viewer.rate)
        picture = viewer.picture(own_window=not self._window.is_ours)
        self._window.show(picture, fps, self._instructions)
        if self._window.closed or self._stop.is_set():
            raise GameQuit
