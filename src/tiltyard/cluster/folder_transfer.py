"""Copying a folder to the nodes. Each node downloads it once, and keeps it for later runs."""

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

from tiltyard.cluster.ray_cluster import Download, RayCluster
from tiltyard.core.errors import ConfigError, GameError

_SUBFOLDER = "trunks"  # of the cache, where nodes already hold such folders
_SPARE = 3  # folders that a node keeps though no worker uses them


class Archive(NamedTuple):
    """A zipped folder in the cluster's object store."""

    name: str
    digest: str


def cache() -> Path:
    """Tiltyard's cache folder on this machine."""
    return platformdirs.user_cache_path("tiltyard", appauthor=False)


def pack(root: Path, files: Sequence[Path], cluster: RayCluster) -> Archive:
    """Zip `files`, which lie under `root`, and upload them."""
    archive = cluster.scratch / f"{uuid.uuid4().hex}.zip"
    try:
        with zipfile.ZipFile(archive, "w", strict_timestamps=False) as zipped:
            for path in files:
                zipped.write(path, path.relative_to(root))
    except OSError as error:
        raise ConfigError(f"Cannot pack {root} for the nodes: {error}.") from error
    with archive.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:20]
    cluster.upload(archive)
    return Archive(archive.name, digest)


def unpack(archive: Archive, download: Download, in_use: ExitStack) -> Path:
    """This node's copy of the folder. No other run removes it before `in_use` is closed."""
    entry = cache() / _SUBFOLDER / archive.digest
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.parent / "lock"):
            entry.mkdir(exist_ok=True)
            in_use.enter_context(FileLock(entry / f"{uuid.uuid4().hex}.user"))
            if not (entry / "files").is_dir():
                _make_room(entry.parent)
                _extract(archive, download, entry / "partial")
                (entry / "partial").rename(entry / "files")
    except OSError as error:
        raise GameError(f"Cannot unpack the game into {entry}: {error}.") from error
    return entry / "files"


def _extract(archive: Archive, download: Download, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    with TemporaryFile(dir=folder) as file:
        file.writelines(download(archive.name))
        with zipfile.ZipFile(file) as zipped:
            for member in zipped.infolist():
                path = Path(zipped.extract(member, folder))
                if member.external_attr >> 16 & stat.S_IXUSR:
                    path.chmod(path.stat().st_mode | stat.S_IXUSR)


def _make_room(parent: Path) -> None:
    oldest_first = sorted(parent.glob("*/"), key=lambda entry: entry.stat().st_mtime)
    for entry in [each for each in oldest_first if each.is_dir() and _is_idle(each)][:-_SPARE]:
        with suppress(OSError):
            (entry / "files").rename(entry / "partial")  # so that half of it is never taken for all
        shutil.rmtree(entry, ignore_errors=True)


def _is_idle(entry: Path) -> bool:
    for user in entry.glob("*.user"):
        try:
            with FileLock(user, timeout=0):
                pass
        except Timeout:
            return False
    return True
