"""What all behaviors of a run share."""

import threading
from dataclasses import dataclass

from tiltyard.config.run import RunOptions
from tiltyard.run.curriculum import Curriculum
from tiltyard.run.folder import RunFolder
from tiltyard.run.plugins import Writers
from tiltyard.run.status import Status
from tiltyard.run.timers import Timers


@dataclass(frozen=True)
class Context:
    options: RunOptions
    folder: RunFolder
    status: Status
    curriculum: Curriculum
    timers: Timers
    writers: Writers
    stop: threading.Event
