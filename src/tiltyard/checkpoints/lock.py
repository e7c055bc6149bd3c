"""Keeping a second trainer out of a run's folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from tiltyard.core.errors import ConfigError


@contextmanager
def locked(path: Path, run: Path) -> Iterator[None]:
    """The system lifts the lock when its process ends, however it does.

    Nothing is left behind: neither the file, nor folders that were made for it and stayed empty.
    """
    made = [folder for folder in path.parents if not folder.exists()]
    lock = filelock.FileLock(path, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ConfigError(
            f"Another trainer is using {run}. Stop it, or use another --run-id."
        ) from None
    except OSError as error:
        raise ConfigError(f"Cannot write to {run}: {error.strerror}.") from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot while it is open, and does so on release
            path.unlink()
        lock.release()
        with suppress(OSError):
            for folder in made:
                folder.rmdir()
