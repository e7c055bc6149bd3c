"""Finding, starting and ending a built Unity player."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import psutil

from tiltyard.core.errors import GameError
from tiltyard.envs import proxy
from tiltyard.envs.process_guard import ProcessGuard, kill_family

_SUFFIXES = (".app", ".exe", ".x86_64", ".x86")
_FILE_MANAGERS_FILES = ("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r")
_TAIL_BYTES, _TAIL_LINES = 4096, 10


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


def is_old_build(executable: Path) -> bool | None:
    """Whether it speaks API-2 or API-4. None if it is not laid out as a build, like a script."""
    folders = [
        executable.with_name(f"{executable.stem}_Data"),
        executable.parent.parent / "Resources/Data",
    ]
    if not (data := next((folder for folder in folders if folder.is_dir()), None)):
        return None
    code = data / "Managed/Assembly-CSharp.dll"
    strings = code.read_bytes() if code.is_file() else b""
    return any(version.encode("utf-16-le") in strings for version in ("API-2", "API-4"))


class Player:
    """A running player process."""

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
        command = [str(executable), *([] if graphics else ["-nographics", "-batchmode"])]
        command += [word for flag in port_flags for word in (flag, str(port))]
        self._log_file = None
        if log_file and "-logfile" not in map(str.lower, arguments):
            log_file.parent.mkdir(parents=True, exist_ok=True)
            self._log_file = log_file
            command += ["-logFile", str(log_file.absolute())]
        # A player that cannot even start, for want of a library, says so only on stderr.
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `end`
        try:
            self._process = subprocess.Popen(
                [*command, *arguments],
                env=proxy.environment_for_player(),
                stdin=subprocess.DEVNULL,
                stdout=None if show_output else subprocess.DEVNULL,
                stderr=None if show_output else self._errors,
                # Out of Ctrl-C's reach, so that the trainer can save first and then dismiss it.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            self._errors.close()
            denied = isinstance(error, PermissionError) and os.name == "posix"
            fix = "Allow it to run with chmod +x." if denied else "Was it built for this system?"
            raise GameError(f"Cannot start {executable}: {error.strerror}. {fix}") from error
        guard.watch(self._process.pid)
        self._handle = psutil.Process(self._process.pid)

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def last_words(self) -> str:
        """The end of what it wrote, to append to a message."""
        self._errors.seek(max(self._errors.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        text = _quote("Its error output", self._errors.read())
        if self._log_file and self._log_file.is_file():
            with self._log_file.open("rb") as file:
                file.seek(max(self._log_file.stat().st_size - _TAIL_BYTES, 0))
                text += _quote(f"Its log, {self._log_file},", file.read())
        return text

    def end(self) -> None:
        """Kill whatever is left of it, and of all that it started."""
        if not self._errors.closed:
            kill_family(self._handle)
            self._process.wait()
        self._errors.close()


def _quote(title: str, data: bytes) -> str:
    lines = data.decode(errors="replace").strip().splitlines()[-_TAIL_LINES:]
    return "\n  ".join([f"\n{title} ends:", *lines]) if lines else ""
