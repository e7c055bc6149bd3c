"""Writing files so that a crash leaves the old one or the new one, never half of either."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tiltyard.core.errors import CheckpointError

_UNSAFE = re.compile(r'[<>:"/\\|?*%\x00-\x1f]|[. ]$')
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)|run_logs$", re.IGNORECASE)


def write(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(path.name + ".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise CheckpointError(
            f"Cannot write {path}: {error.strerror}. What was saved before is untouched."
        ) from error


def file_name(behavior: str) -> str:
    """A behavior's name as one path component that is valid everywhere. Most stay as they are."""
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", behavior)
    return f"%{ord(name[0]):02X}{name[1:]}" if _RESERVED.match(name) else name or "%"
