"""The files that settings name, and what those names become on another node."""

import logging
import os
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tiltyard.cluster import folder_transfer
from tiltyard.cluster.ray_cluster import Download, RayCluster
from tiltyard.core.errors import ConfigError
from tiltyard.core.user_code import blaming
from tiltyard.envs import objects, schemes
from tiltyard.envs.dependencies import Dependency, absolute
from tiltyard.envs.unity.player import is_hidden

log = logging.getLogger(__name__)

MAX_FILES = 50_000  # of one folder
MAX_BYTES = 16 * 10**9
_CODE_KEYS = ("env_path", "use")
_DATA_KEYS = ("demo_path", "init_path", "teacher")
_UNWANTED = ("__pycache__", "_DoNotShip", "_ButDontShipItWithYourGame")


class _Location(NamedTuple):
    """A path inside one of the bundle's archives."""

    archive: int
    path: str
    suffix: str = ""


@dataclass
class FileBundle:
    """What a worker needs in order to find the files that the settings name."""

    working_folder: str
    import_path: list[str]
    archives: list[folder_transfer.Archive] = field(default_factory=list)
    locations: dict[str, _Location] = field(default_factory=dict)  # by name
    imported: list[int] = field(default_factory=list)  # archives that hold modules
    working_location: _Location | None = None
    games: dict[str, bytes] = field(default_factory=dict)  # by name: Python objects, pickled

    def unpack(self, download: Download, is_local: bool, in_use: ExitStack) -> dict[str, str]:
        """Get the files, and set this process's working folder and import path.

        Returns the new names, for `renamed`. On the trainer's machine nothing is copied.
        """
        if is_local:
            os.chdir(self.working_folder)
            sys.path += [each for each in self.import_path if each not in sys.path]
            return self._name_games(in_use)
        folders = [folder_transfer.unpack(each, download, in_use) for each in self.archives]
        sys.path += [str(folders[index]) for index in self.imported]
        if working := self.working_location:
            folder = folders[working.archive] / working.path
            folder.mkdir(parents=True, exist_ok=True)
            os.chdir(folder)
        return self._name_games(in_use) | {
            name: f"{folders[archive] / path}{suffix}"
            for name, (archive, path, suffix) in self.locations.items()
        }

    def _name_games(self, in_use: ExitStack) -> dict[str, str]:
        with blaming():
            games = {name: pickle.loads(pickled) for name, pickled in self.games.items()}
        return {name: in_use.enter_context(objects.named(game)) for name, game in games.items()}


def pack(settings: Any, results: Path, cluster: RayCluster) -> FileBundle:
    """Upload the files that a tree of settings names, leaving out the folder `results`."""
    here = Path.cwd()
    bundle = FileBundle(str(here), list(map(os.path.abspath, sys.path)))
    for _, name in _names(settings):
        if name.startswith(objects.PREFIX) and (game := objects.find(schemes.parse(name).name)):
            bundle.games[name] = pickle.dumps(game)
    if cluster.address == "local":
        return bundle
    roots: list[Path] = []
    for key, name in _names(settings):
        dependency = _dependency(key, name)
        if not (dependency and (dependency.path or dependency.root).exists()):
            continue  # it is installed, or else the node says that it is missing
        root, path, suffix = dependency
        base = root if root.is_dir() else root.parent
        if root not in roots:
            roots.append(root)
            bundle.archives.append(folder_transfer.pack(base, _files(root, results), cluster))
        index = roots.index(root)
        if path:
            bundle.locations[name] = _Location(index, path.relative_to(base).as_posix(), suffix)
        else:
            bundle.imported.append(index)
        if here.is_relative_to(root):
            bundle.working_location = _Location(index, here.relative_to(base).as_posix())
        bundle.working_location = bundle.working_location or _Location(index, ".")
    return bundle


def renamed(settings: Any, names: Mapping[str, str]) -> Any:
    """A copy of a tree of settings, in which files have the names that `unpack` has returned."""
    if not isinstance(settings, Mapping):
        return settings
    return {
        key: names.get(value, value) if _is_name(key, value) else renamed(value, names)
        for key, value in settings.items()
    }


def _is_name(key: str, value: Any) -> bool:
    return key in _CODE_KEYS + _DATA_KEYS and isinstance(value, str)


def _names(settings: Any) -> Iterator[tuple[str, str]]:
    for key, value in settings.items() if isinstance(settings, Mapping) else ():
        yield from [(key, value)] if _is_name(key, value) else _names(value)


def _dependency(key: str, name: str) -> Dependency | None:
    if key in _CODE_KEYS:
        return schemes.parse(name).dependency()
    path = absolute(name)
    path = path if path.exists() else absolute(name.replace("\\", "/"))
    return Dependency(path, path)


def _files(root: Path, results: Path) -> list[Path]:
    found = [root] if root.is_file() else []
    size = root.stat().st_size if found else 0
    for folder, folders, files in os.walk(root, followlinks=True):
        folders[:] = sorted(name for name in folders if _is_wanted(Path(folder, name), results))
        for path in (Path(folder, name) for name in sorted(files) if not is_hidden(name)):
            if path.is_file():
                found.append(path)
                size += path.stat().st_size
            if len(found) > MAX_FILES or size > MAX_BYTES:
                raise ConfigError(
                    f"{root} would be sent to the nodes, but holds more than {MAX_FILES:,} files "
                    f"or {MAX_BYTES / 1e9:g} GB. Give the game a folder of its own."
                )
    log.info("Other nodes get a copy of %s: %d files, %.1f MB.", root, len(found), size / 1e6)
    return found


def _is_wanted(folder: Path, results: Path) -> bool:
    if folder.name.startswith(".") or folder.name.endswith(_UNWANTED):
        return False
    return not (folder.resolve() == results.resolve() or (folder / "pyvenv.cfg").exists())
