"""What a run goes on from: the newest whole checkpoints, and the lessons."""

import logging
from collections.abc import Collection
from pathlib import Path

from tiltyard.checkpoints import checkpoint
from tiltyard.checkpoints.checkpoint import Checkpoint
from tiltyard.checkpoints.folder import RunFolder, newest_first
from tiltyard.checkpoints.status import Status
from tiltyard.core.errors import DamagedError

log = logging.getLogger(__name__)


class ResumeLoader:
    """Reads the checkpoints of a resumed run before its game starts. A new run has none."""

    def __init__(self, folder: RunFolder, status: Status) -> None:
        self._folder = folder
        self._checkpoints = {
            path.parent: _newest_whole(newest_first(path.parent), folder.damaged)
            for path in folder.resume_points()
        }
        states = [each.progress.run for each in self._checkpoints.values() if each.progress]
        self.run_state = max(states, key=lambda state: state.serial, default=None)
        self.lessons = status.lessons  # which people edit, so it counts if it is of the same save
        if self.run_state and self.run_state.serial != status.serial:
            self.lessons = self.lessons | self.run_state.curriculum.lessons
        if status.damaged and not self.run_state:
            raise DamagedError(
                f"{folder.status_file} is damaged. Repair or delete it: without it the weights are "
                "kept, but curricula start at their first lesson."
            )
        if status.damaged:
            log.warning("%s is damaged. The checkpoints have all it held.", folder.status_file)

    def resumed(self, behavior: str) -> Checkpoint | None:
        """The checkpoint to resume this behavior from. Each is handed out once."""
        folder = self._folder.behavior(behavior)
        if folder in self._checkpoints:
            return self._checkpoints.pop(folder)
        of_mlagents = newest_first(folder) if self._folder.resumes else []
        return _newest_whole(of_mlagents, []) if of_mlagents else None

    def initial_weights(
        self, behavior: str, init_path: str | None, behaviors: Collection[str]
    ) -> Checkpoint | None:
        """The checkpoint of `--initialize-from` or of `init_path`, for one that is not resumed."""
        paths = self._folder.initial_weights(behavior, init_path, behaviors)
        if not paths:
            return None
        return checkpoint.read(paths[0]) if init_path else _newest_whole(paths, [])


def _newest_whole(newest_first: list[Path], damaged: list[Path]) -> Checkpoint:
    """Read the newest checkpoint that is not damaged. The damaged ones are added to `damaged`."""
    *newer, oldest = newest_first
    for path in newer:
        try:
            return checkpoint.read(path)
        except DamagedError as error:
            log.warning("%s Going back to the checkpoint before it.", error)
            damaged.append(path)
    try:
        return checkpoint.read(oldest)
    except DamagedError as error:
        raise DamagedError(f"{error} There is no earlier one. Nothing was changed.") from error
