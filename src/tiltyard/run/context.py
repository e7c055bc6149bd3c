"""What all behaviors of a run share."""

import threading
from dataclasses import dataclass
from typing import Self

from tiltyard.config.run import RunOptions
from tiltyard.learn.selfplay import League
from tiltyard.run.curriculum import Curriculum
from tiltyard.run.folder import RunFolder
from tiltyard.run.interrupts import Interrupts
from tiltyard.run.past import Past
from tiltyard.run.plugins import Writers
from tiltyard.run.progress import Shared
from tiltyard.run.saving import Saver
from tiltyard.run.status import Status
from tiltyard.run.timers import Timers


@dataclass(frozen=True)
class Context:
    options: RunOptions
    folder: RunFolder
    status: Status
    past: Past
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
        past, parameters = Past(folder, status), options.environment_parameters or {}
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
        return Shared(self.saver.serial + 1, self.curriculum.schooling, self.league.order)
