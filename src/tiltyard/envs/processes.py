"""Starting and ending the programs that a run needs, and reading the end of their logs."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from tiltyard.envs.process_guard import ProcessGuard, kill_process_tree


class ChildProcess:
    """A program that cannot outlive this process. `options` are those of `subprocess.Popen`."""

    def __init__(self, command: Sequence[str | Path], guard: ProcessGuard, **options: Any) -> None:
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            # Ctrl-C must not reach it, so that the trainer can save before it stops the child.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            **options,
        )
        self._handle = guard.watch(self._process.pid)
        self._stopped = False

    @property
    def exit_status(self) -> int | None:
        """None while it runs."""
        return self._process.poll()

    def request_stop(self) -> None:
        """Send the signal on which a program saves its work and exits."""
        self._process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM))

    def stop(self, grace: float = 0) -> None:
        """Wait up to `grace` seconds for it to exit. Then kill it and all that it started."""
        if self._stopped:  # its id may belong to another process by now
            return
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
        finally:
            kill_process_tree(self._handle)
            self._process.wait()
            self._stopped = True


def read_tail(log: Path | IO[bytes], size: int = 2**16) -> str:
    """The text in the last `size` bytes of a log."""
    if isinstance(log, Path):
        with log.open("rb") as file:
            return read_tail(file, size)
    log.seek(max(log.seek(0, os.SEEK_END) - size, 0))
    return log.read().decode(errors="replace").replace("\r\n", "\n").strip()
