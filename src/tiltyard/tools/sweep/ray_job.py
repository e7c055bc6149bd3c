"""A trial on a node of a cluster. Its folder is copied to the sweep's as it grows."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tiltyard.cluster.file_bundle import FileBundle, renamed
from tiltyard.cluster.ray_cluster import Fetch
from tiltyard.core import files
from tiltyard.envs.process_guard import ProcessGuard
from tiltyard.tools.sweep.trial import TrialRun, log_of

_LEFT_BEHIND = (files.PARTIAL, ".lock", "_replay_buffer.npz")


class Request(NamedTuple):
    earlier: dict[str, bytes]  # in the first: the files to resume from
    end: bool


class News(NamedTuple):
    """Names start in the sweep's folder."""

    status: int | None
    written: dict[str, bytes]
    removed: list[str]


class TrialJob:
    def __init__(
        self, name: str, tree: Any, slot: int, bundle: FileBundle, fetch: Fetch, at_home: bool
    ) -> None:
        self._belongings = stack = ExitStack()
        self._tree, self._slot = renamed(tree, bundle.unpack(fetch, at_home, stack)), slot
        scratch = TemporaryDirectory(prefix="tiltyard-", ignore_cleanup_errors=True)
        self._folder = Path(stack.enter_context(scratch), name)
        self._run: TrialRun | None = None
        self._told: dict[str, tuple[int, int]] = {}
        self._ending = False

    def work(self, request: Request, _: Mapping[int, bytes]) -> News:
        if not self._run:
            for name, data in request.earlier.items():
                files.write(self._folder.parent / name, data)
                self._told[name] = 0, 0
            guard = self._belongings.enter_context(closing(ProcessGuard()))
            self._run = TrialRun(self._folder, self._tree, self._slot, guard)
            self._belongings.callback(self._run.end)
            self._belongings.callback(self._run.ask_to_end)
        if request.end and not self._ending:
            self._ending = True
            self._run.ask_to_end()
        status, told, written = self._run.status, self._told, {}  # first, so that no file is missed
        self._told = {}
        for name, path in contents(self._folder):
            with suppress(FileNotFoundError):  # rotated away this moment
                mark = (stat := path.stat()).st_size, stat.st_mtime_ns
                if mark != told.get(name):
                    written[name] = path.read_bytes()
                self._told[name] = mark
        return News(status, written, sorted(told.keys() - self._told.keys()))

    def close(self) -> None:
        self._belongings.close()


def contents(folder: Path) -> Iterator[tuple[str, Path]]:
    log = log_of(folder)
    for path in [*sorted(folder.rglob("*")), log, log.with_suffix(".yaml")]:
        if path.is_file() and not path.name.endswith(_LEFT_BEHIND):
            yield path.relative_to(folder.parent).as_posix(), path
