"""Finding, starting and ending a built Unity player."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tiltyard.core.errors import GameError
from tiltyard.envs import proxy
from tiltyard.envs.process_guard import ProcessGuard
from tiltyard.envs.processes import ChildProcess, read_tail

_SUFFIXES = (".app", ".exe", ".x86_64", ".x86")
_FILE_MANAGERS_FILES = ("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r")
_TAIL_BYTES = 4096
_TAIL_LINES = 10


def find_player(name: str, platform: str = sys.platform) -> Path | None:
    """The executable that `--env` means. The platform's suffix is optional, and may be wrong."""
    given = Path(name.strip()).expanduser().absolute()
    stem = given.with_suffix("") if given.suffix.lower() in _SUFFIXES else given
    if platform == "win32":
        inside = _listed(stem, "*.exe")
        candidates = [Path(f"{stem}.exe")]
        candidates += [path for path in inside if not path.name.startswith("UnityCrashHandler")]
    elif platform == "darwin":
        folder = Path(f"{stem}.app", "Contents", "MacOS")
        inside = _listed(folder, "*")
        runnable = [path for path in inside if os.access(path, os.X_OK)]
        candidates = [folder / stem.name, *runnable, *inside]
    else:
        candidates = [Path(f"{stem}.x86_64"), Path(f"{stem}.x86"), stem]
        candidates += _listed(stem, "*.x86_64")
    return next((path for path in [*candidates, given] if path.is_file()), None)


def is_hidden(name: str) -> bool:
    """Whether a file is no part of a game, like the `.DS_Store` or `._Game` that macOS leaves."""
    return name.startswith(".") or name.lower() in _FILE_MANAGERS_FILES


def _listed(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if not is_hidden(path.name))


class Player(ChildProcess):
    """A running player. Each of `port_flags` is followed by the port on its command line."""

    def __init__(
        self,
        executable: Path,
        port: int,
        port_flags: Sequence[str],
        *,
        graphics: bool,
        log_file: Path | None,
        arguments: Sequence[str],
        show_output: bool,
        guard: ProcessGuard,
    ) -> None:
        command = [str(executable)]
        if not graphics:
            command += ["-nographics", "-batchmode"]
        for flag in port_flags:
            command += [flag, str(port)]
        self._log_file = None if "-logfile" in map(str.lower, arguments) else log_file
        if self._log_file:
            self._log_file.parent.mkdir(parents=True, exist_ok=True)
            command += ["-logFile", str(self._log_file.absolute())]
        # A player that cannot even start, because a library is missing, says so only on stderr.
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `stop`
        try:
            super().__init__(
                [*command, *arguments],
                guard,
                env=proxy.environment_for_player(),
                stdout=None if show_output else subprocess.DEVNULL,
                stderr=None if show_output else self._errors,
            )
        except OSError as error:
            self._errors.close()
            denied = isinstance(error, PermissionError) and os.name == "posix"
            fix = "Allow it to run with chmod +x." if denied else "Was it built for this system?"
            raise GameError(f"Cannot start {executable}: {error.strerror}. {fix}") from error

    def output_tail(self) -> str:
        """The last lines of its error output and of its log, to append to a message."""
        text = _quote("Its error output", read_tail(self._errors, _TAIL_BYTES))
        if self._log_file and self._log_file.is_file():
            text += _quote(f"Its log, {self._log_file},", read_tail(self._log_file, _TAIL_BYTES))
        return text

    def stop(self, grace: float = 0) -> None:
        super().stop(grace)
        self._errors.close()


def _quote(title: str, text: str) -> str:
    lines = text.splitlines()[-_TAIL_LINES:]
    return "\n  ".join([f"\n{title} ends:", *lines]) if lines else ""
