"""A trial on a node of a cluster. Its folder is copied to the sweep's as it grows."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tiltyard.cluster.file_bundle import FileBundle, renamed
from tiltyard.cluster.ray_cluster import Download
from tiltyard.core import files
from tiltyard.envs.process_guard import ProcessGuard
from tiltyard.tools.sweep.trial import GRACE_S, TrialRun, log_of

_NOT_COPIED = (files.PARTIAL, ".lock", "_replay_buffer.npz")


class TrialRequest(NamedTuple):
    """Asks for the changes in the trial's folder."""

    files: dict[str, bytes]  # to resume from, in the first request
    stop: bool


class TrialUpdate(NamedTuple):
    """The changes since the last request. File names are relative to the sweep's folder."""

    exit_status: int | None
    written: dict[str, bytes]
    removed: list[str]


class TrialJob:
    """A `Job` that runs one trial in a temporary folder."""

    def __init__(
        self,
        name: str,
        tree: Any,
        slot: int,
        bundle: FileBundle,
        download: Download,
        is_local: bool,
    ) -> None:
        self._resources = stack = ExitStack()
        self._tree = renamed(tree, bundle.unpack(download, is_local, stack))
        self._slot = slot
        scratch = TemporaryDirectory(prefix="tiltyard-", ignore_cleanup_errors=True)
        self._folder = Path(stack.enter_context(scratch), name)
        self._run: TrialRun | None = None
        self._sent: dict[str, tuple[int, int]] = {}  # by file: its size and time
        self._stopping = False

    def work(self, request: TrialRequest, _: Mapping[int, bytes]) -> TrialUpdate:
        if not self._run:
            for name, data in request.files.items():
                files.write(self._folder.parent / name, data)
                self._sent[name] = 0, 0
            guard = self._resources.enter_context(closing(ProcessGuard()))
            self._run = TrialRun(self._folder, self._tree, self._slot, guard)
            self._resources.callback(self._run.stop, GRACE_S)
            self._resources.callback(self._run.request_stop)
        if request.stop and not self._stopping:
            self._stopping = True
            self._run.request_stop()
        status = self._run.exit_status  # first, so that no file is missed
        written = {}
        before = self._sent
        self._sent = {}
        for name, path in trial_files(self._folder):
            with suppress(FileNotFoundError):  # rotated away this moment
                stat = path.stat()
                version = stat.st_size, stat.st_mtime_ns
                if version != before.get(name):
                    written[name] = path.read_bytes()
                self._sent[name] = version
        return TrialUpdate(status, written, sorted(before.keys() - self._sent.keys()))

    def close(self) -> None:
        self._resources.close()


def trial_files(folder: Path) -> Iterator[tuple[str, Path]]:
    """The trial's files that are copied between nodes, with their names in the sweep's folder."""
    log = log_of(folder)
    for path in [*sorted(folder.rglob("*")), log, log.with_suffix(".yaml")]:
        if path.is_file() and not path.name.endswith(_NOT_COPIED):
            yield path.relative_to(folder.parent).as_posix(), path
