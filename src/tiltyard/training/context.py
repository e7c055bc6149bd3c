"""What all behaviors of a run share."""

import threading

from tiltyard.checkpoints.folder import RunFolder
from tiltyard.checkpoints.resume import ResumeLoader
from tiltyard.checkpoints.run_state import RunState
from tiltyard.checkpoints.saver import Saver
from tiltyard.checkpoints.status import Status
from tiltyard.config.run import RunOptions
from tiltyard.core.interrupts import Interrupts
from tiltyard.learn.self_play import League
from tiltyard.metrics.callbacks import Callbacks
from tiltyard.metrics.plugins import PluginWriters
from tiltyard.metrics.timers import Timers
from tiltyard.training.curriculum import Curriculum


class Context:
    """The shared parts of a run. For a resumed run, they are restored from its `RunState`."""

    def __init__(
        self,
        options: RunOptions,
        folder: RunFolder,
        status: Status,
        timers: Timers,
        interrupts: Interrupts,
        callbacks: Callbacks,
    ) -> None:
        self.options = options
        self.folder = folder
        self.status = status
        self.timers = timers
        self.callbacks = callbacks
        self.stop: threading.Event = interrupts.stop
        self.loader = ResumeLoader(folder, status)
        stored = self.loader.run_state
        parameters = options.environment_parameters or {}
        self.curriculum = Curriculum(parameters, options.env_settings.seed, self.loader.lessons)
        if stored:
            self.curriculum.restore(stored.curriculum)
        self.league = League(stored.teams if stored else ())
        # Past any save that was lost, so that its status is never taken for a new one's.
        serial = max(stored.serial if stored else 0, status.serial or 0)
        self.saver = Saver(folder, serial, interrupts.hurry)
        self.writers = PluginWriters(options)

    def run_state(self) -> RunState:
        return RunState(
            serial=self.saver.serial + 1, curriculum=self.curriculum.state, teams=self.league.order
        )
