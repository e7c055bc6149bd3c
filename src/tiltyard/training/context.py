"""What all behaviors of a run share."""

import threading
from dataclasses import dataclass
from typing import Self

from tiltyard.checkpoints.folder import RunFolder
from tiltyard.checkpoints.progress import Shared
from tiltyard.checkpoints.resume import ResumeLoader
from tiltyard.checkpoints.status import Status
from tiltyard.checkpoints.store import Saver
from tiltyard.config.run import RunOptions
from tiltyard.core.interrupts import Interrupts
from tiltyard.learn.self_play import League
from tiltyard.metrics.plugins import Writers
from tiltyard.metrics.timers import Timers
from tiltyard.training.curriculum import Curriculum


@dataclass(frozen=True)
class Context:
    options: RunOptions
    folder: RunFolder
    status: Status
    past: ResumeLoader
    curriculum: Curriculum
    league: League
    saver: Saver
    timers: Timers
    writers: Writers
    stop: threading.Event

    @classmethod
    def of(
        cls,
        options: RunOptions,
        folder: RunFolder,
        status: Status,
        timers: Timers,
        interrupts: Interrupts,
    ) -> Self:
        past, parameters = ResumeLoader(folder, status), options.environment_parameters or {}
        curriculum = Curriculum(parameters, options.env_settings.seed, past.lessons)
        if shared := past.shared:
            curriculum.recall(shared.curriculum)
        # Past any save that was lost, so that its status is never taken for a new one's.
        serial = max(shared.serial if shared else 0, status.serial or 0)
        league, saver = (
            League(shared.teams if shared else ()),
            Saver(folder, serial, interrupts.hurry),
        )
        rest = timers, Writers(options), interrupts.stop
        return cls(options, folder, status, past, curriculum, league, saver, *rest)

    @property
    def shared(self) -> Shared:
        """For the next save."""
        return Shared(self.saver.serial + 1, self.curriculum.state, self.league.order)
