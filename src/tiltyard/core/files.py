"""Writing files so that a crash leaves the old one or the new one, never half of either."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tiltyard.core.errors import CheckpointError

PARTIAL = ".partial"
_RETRY_S, _PAUSE_S = 5.0, 0.05


def write(path: Path, data: bytes) -> None:
    """Write a file atomically."""
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file, which replaces `path` if the block ends without an error."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            move(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise CheckpointError(
            f"Cannot write {path}: {error.strerror}. What was saved before is untouched."
        ) from error
    _make_durable(path.parent)


def move(path: Path, target: Path) -> None:
    """Rename a file or a folder. An existing target is replaced."""
    _retry_while_held(lambda: path.replace(target))


def remove(path: Path) -> None:
    """Delete a file if it exists."""
    _retry_while_held(lambda: path.unlink(missing_ok=True))


def _retry_while_held(change: Callable[[], object]) -> None:
    """Windows refuses to change a file that Unity, a virus scanner or a backup has open."""
    for _ in range(round(_RETRY_S / _PAUSE_S)):
        with suppress(PermissionError):
            change()
            return
        time.sleep(_PAUSE_S)
    change()


def _make_durable(folder: Path) -> None:
    """Flush the folder. Otherwise a power cut could undo the rename but keep a later removal."""
    with suppress(OSError):  # Windows cannot open a folder, and journals both in order
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
