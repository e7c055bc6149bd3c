"""A folder on its way to the nodes, each of which fetches it once and keeps it for later runs."""

import hashlib
import shutil
import stat
import uuid
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import platformdirs
from filelock import FileLock, Timeout

from tiltyard.cluster.ray_cluster import Fetch, RayCluster
from tiltyard.core.errors import ConfigError, GameError

_SPARE = 3  # trunks that a node keeps though no worker uses them


class Trunk(NamedTuple):
    digest: str
    pieces: list[int]


def cache() -> Path:
    return platformdirs.user_cache_path("tiltyard", appauthor=False)


def pack(root: Path, files: Sequence[Path], cluster: RayCluster) -> Trunk:
    archive = cluster.scratch / f"{uuid.uuid4().hex}.zip"
    try:
        with zipfile.ZipFile(archive, "w", strict_timestamps=False) as zipped:
            for path in files:
                zipped.write(path, path.relative_to(root))
    except OSError as error:
        raise ConfigError(f"Cannot pack {root} for the nodes: {error}.") from error
    with archive.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:20]
    return Trunk(digest, cluster.stow(archive))


def unpack(trunk: Trunk, fetch: Fetch, in_use: ExitStack) -> Path:
    """No other run removes the folder before `in_use` is closed, or this process ends."""
    home = cache() / "trunks" / trunk.digest
    try:
        home.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(home.parent / "lock"):
            home.mkdir(exist_ok=True)
            in_use.enter_context(FileLock(home / f"{uuid.uuid4().hex}.user"))
            if not (home / "files").is_dir():
                _make_room(home.parent)
                _extract(trunk, fetch, home / "partial")
                (home / "partial").rename(home / "files")
    except OSError as error:
        raise GameError(f"Cannot unpack the game into {home}: {error}.") from error
    return home / "files"


def _extract(trunk: Trunk, fetch: Fetch, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    with TemporaryFile(dir=folder) as archive:
        archive.writelines(map(fetch, trunk.pieces))
        with zipfile.ZipFile(archive) as zipped:
            for member in zipped.infolist():
                path = Path(zipped.extract(member, folder))
                if member.external_attr >> 16 & stat.S_IXUSR:
                    path.chmod(path.stat().st_mode | stat.S_IXUSR)


def _make_room(trunks: Path) -> None:
    oldest_first = sorted(trunks.glob("*/"), key=lambda home: home.stat().st_mtime)
    for home in [each for each in oldest_first if each.is_dir() and _is_idle(each)][:-_SPARE]:
        with suppress(OSError):
            (home / "files").rename(home / "partial")  # so that half of it is never taken for all
        shutil.rmtree(home, ignore_errors=True)


def _is_idle(home: Path) -> bool:
    for user in home.glob("*.user"):
        try:
            with FileLock(user, timeout=0):
                pass
        except Timeout:
            return False
    return True
