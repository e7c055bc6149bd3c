"""A small process that ends the games if their trainer dies, even by `kill -9`.

This file is also that process's script, so it imports nothing of ours.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

# Out of reach of Ctrl-C and of a console that closes.
_APART = getattr(subprocess, "CREATE_NO_WINDOW", 0)


class ProcessGuard:
    """It reads process ids from a pipe, which the system closes when this process ends."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def watch(self, pid: int) -> None:
        if getattr(sys, "frozen", False):  # then `sys.executable` is the user's program
            return
        self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", __file__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            creationflags=_APART,
        )
        assert self._process.stdin
        with suppress(OSError):  # someone has ended it
            self._process.stdin.write(b"%d\n" % pid)

    def close(self) -> None:
        """Once the games have been ended."""
        process, self._process = self._process, None
        if process:
            with process, suppress(psutil.Error):
                kill_family(psutil.Process(process.pid))


def kill_family(process: psutil.Process) -> None:
    """With all that it has started. psutil spares a stranger that has been given the same id."""
    family = [process]
    with suppress(psutil.Error):
        family += process.children(recursive=True)
    # If it led a group, that holds its orphans, and keeps the id from being given out again.
    if sys.platform != "win32" and (process.is_running() or not psutil.pid_exists(process.pid)):
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    for member in family:
        with suppress(psutil.Error):
            member.kill()


def _stand_guard() -> None:
    watched: list[psutil.Process] = []
    for line in sys.stdin:
        watched = [process for process in watched if process.is_running()]
        with suppress(psutil.Error):
            watched.append(psutil.Process(int(line)))
    for process in watched:
        kill_family(process)


if __name__ == "__main__":
    _stand_guard()
