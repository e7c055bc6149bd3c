"""A small process that ends the games if their trainer dies, even by `kill -9`.

This file is also that process's script, so it imports nothing of ours.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil


class ProcessGuard:
    """The guard reads process ids from a pipe, and kills those processes when the pipe closes.

    The system closes the pipe when this process ends.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def watch(self, pid: int) -> psutil.Process:
        """Guard a child of this process. Returns the handle that `kill_process_tree` takes."""
        handle = psutil.Process(pid)
        if getattr(sys, "frozen", False):  # then `sys.executable` is the user's program
            return handle
        self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", __file__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            # Neither Ctrl-C nor a console that closes may reach it.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert self._process.stdin
        with suppress(OSError):  # someone has killed the guard
            self._process.stdin.write(b"%d\n" % pid)
        return handle

    def close(self) -> None:
        """Stop the guard. Call this after the children have been stopped."""
        if self._process:
            with self._process, suppress(psutil.Error):
                kill_process_tree(psutil.Process(self._process.pid))
        self._process = None


def kill_process_tree(process: psutil.Process) -> None:
    """Kill a process and its descendants. Another process that has got its id is left alone."""
    tree = [process]
    with suppress(psutil.Error):
        tree += process.children(recursive=True)
    # Its process group holds its orphans. While the group exists, the id is not used again.
    if sys.platform != "win32" and (process.is_running() or not psutil.pid_exists(process.pid)):
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    for member in tree:
        with suppress(psutil.Error):
            member.kill()


def _main() -> None:
    watched: list[psutil.Process] = []
    for line in sys.stdin:
        watched = [process for process in watched if process.is_running()]
        with suppress(psutil.Error):
            watched.append(psutil.Process(int(line)))
    for process in watched:
        kill_process_tree(process)


if __name__ == "__main__":
    _main()
