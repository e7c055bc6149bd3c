"""`--force`: an earlier run stays whole until the first save of the run that replaces it.

That save is written to a staging folder, whose suffix says how far the replacement has come. After
a kill, the next launch finishes the replacement or, if the save was not complete, discards it.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

from tiltyard.core import files

_PREFIX, _WRITING, _SAVED, _CLEARED = "replacement-", ".writing", ".saved", ".cleared"

Clear = Callable[[Path, str], None]  # removes the earlier run; takes the staging folder and launch


def staging_folder(logs: Path, launch: str) -> Path:
    return logs / f"{_PREFIX}{launch}{_WRITING}"


def committed(logs: Path) -> list[Path]:
    """The staging folders whose files count instead of the run's own."""
    return [path for path in logs.glob(f"{_PREFIX}*/") if path.suffix in (_SAVED, _CLEARED)]


def commit(staging: Path) -> None:
    files.move(staging, staging.with_suffix(_SAVED))


def finish(logs: Path, clear: Clear) -> None:
    """Move each committed save into the run's folder. After a kill, this can be repeated."""
    for staging in committed(logs):
        cleared = staging.with_suffix(_CLEARED)
        if staging != cleared:
            clear(staging, _launch(staging))
            files.move(staging, cleared)
        for path in sorted(path for path in cleared.rglob("*") if path.is_file()):
            target = logs.parent / path.relative_to(cleared)
            target.parent.mkdir(exist_ok=True)
            files.move(path, target)
        shutil.rmtree(cleared)


def discard_unfinished(logs: Path) -> None:
    """Remove incomplete saves, and their statistics, which would hide the earlier run's."""
    for staging in logs.glob(f"{_PREFIX}*{_WRITING}"):
        for events in logs.parent.glob(f"*/events.out.tfevents.*.{_launch(staging)}.*"):
            files.remove(events)
        shutil.rmtree(staging)


def _launch(staging: Path) -> str:
    return staging.stem.removeprefix(_PREFIX)
