"""The older rows of a large replay buffer, in files that are written once and shared by saves.

Only its link changes after a row is added. So a save writes the links and the rows that are new.
"""

import secrets
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from tiltyard.core import files

PART_BYTES = 2**24
_PREFIX, _SUFFIX = "part-", "_replay_buffer.npz"


class Part(NamedTuple):
    """Rows that follow each other, counted over all that the buffer has ever had."""

    start: int
    stop: int
    id: int  # a run that goes back to an earlier save has other rows with the same numbers

    def path(self, folder: Path) -> Path:
        return folder / f"{_PREFIX}{self.id:016x}{_SUFFIX}"


def new_parts(start: int, stop: int, row_bytes: int) -> Iterator[Part]:
    """As many whole parts as these rows fill."""
    rows = max(PART_BYTES // row_bytes, 1)
    for first in range(start, stop - rows + 1, rows):
        yield Part(first, first + rows, secrets.randbits(63))


def remove_parts(folder: Path, keep: Collection[Part] = ()) -> None:
    """Also those that a kill has left half written."""
    for path in set(folder.glob(f"{_PREFIX}*{_SUFFIX}*")) - {part.path(folder) for part in keep}:
        files.remove(path)
