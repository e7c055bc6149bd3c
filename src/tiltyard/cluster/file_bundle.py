"""The files that settings name, and what those names become on another node."""

import importlib.machinery
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tiltyard.cluster import folder_transfer
from tiltyard.cluster.folder_transfer import Trunk
from tiltyard.cluster.ray_cluster import Fetch, RayCluster
from tiltyard.core import user_code
from tiltyard.core.errors import ConfigError
from tiltyard.envs.named import is_foreign
from tiltyard.envs.unity.player import find_player, is_hidden
from tiltyard.games import GAMES

log = logging.getLogger(__name__)

MOST_FILES, MOST_BYTES = 50_000, 16 * 10**9  # of one folder
_NAMING = ("env_path", "use", "demo_path", "init_path")
_UNWANTED = ("__pycache__", "_DoNotShip", "_ButDontShipItWithYourGame")


class _Need(NamedTuple):
    root: Path  # the folder, or the one file, that travels
    path: Path | None  # that the name stands for; None if it is a module's, and stays as it is
    suffix: str = ""


class _Place(NamedTuple):
    trunk: int
    within: str
    suffix: str = ""


@dataclass
class FileBundle:
    working_folder: str
    import_path: list[str]
    trunks: list[Trunk] = field(default_factory=list)
    places: dict[str, _Place] = field(default_factory=dict)  # by name
    imported: list[int] = field(default_factory=list)  # trunks that hold modules
    working_place: _Place | None = None

    def unpack(self, fetch: Fetch, at_home: bool, in_use: ExitStack) -> dict[str, str]:
        """Settle this process in among the files. Returns the new names, for `renamed`."""
        if at_home:
            os.chdir(self.working_folder)
            sys.path += [each for each in self.import_path if each not in sys.path]
            return {}
        folders = [folder_transfer.unpack(trunk, fetch, in_use) for trunk in self.trunks]
        sys.path += [str(folders[trunk]) for trunk in self.imported]
        if place := self.working_place:
            (folder := folders[place.trunk] / place.within).mkdir(parents=True, exist_ok=True)
            os.chdir(folder)
        return {name: f"{folders[p.trunk] / p.within}{p.suffix}" for name, p in self.places.items()}


def pack(settings: Any, results: Path, cluster: RayCluster) -> FileBundle:
    """All that a tree of settings names. A local cluster finds it where it is."""
    here = Path.cwd()
    bundle, roots = FileBundle(str(here), [os.path.abspath(p) for p in sys.path]), list[Path]()  # noqa: PTH100
    for key, name in _names(settings) if cluster.address != "local" else ():
        if not ((need := _need(key, name)) and (need.path or need.root).exists()):
            continue  # it is installed, or else the node says that it is missing
        base = need.root if need.root.is_dir() else need.root.parent
        if need.root not in roots:
            roots.append(need.root)
            bundle.trunks.append(folder_transfer.pack(base, _files(need.root, results), cluster))
        trunk = roots.index(need.root)
        if need.path:
            bundle.places[name] = _Place(trunk, need.path.relative_to(base).as_posix(), need.suffix)
        else:
            bundle.imported.append(trunk)
        if here.is_relative_to(need.root):
            bundle.working_place = _Place(trunk, here.relative_to(base).as_posix())
        bundle.working_place = bundle.working_place or _Place(trunk, ".")
    return bundle


def renamed(settings: Any, names: Mapping[str, str]) -> Any:
    if not isinstance(settings, Mapping):
        return settings
    return {
        key: names.get(value, value) if _is_name(key, value) else renamed(value, names)
        for key, value in settings.items()
    }


def _is_name(key: str, value: Any) -> bool:
    return key in _NAMING and isinstance(value, str)


def _names(settings: Any) -> Iterator[tuple[str, str]]:
    for key, value in settings.items() if isinstance(settings, Mapping) else ():
        yield from [(key, value)] if _is_name(key, value) else _names(value)


def _need(key: str, name: str) -> _Need | None:
    if key in ("demo_path", "init_path"):
        path = _absolute(name)
        path = path if path.exists() else _absolute(name.replace("\\", "/"))
        return _Need(path, path)
    if name in GAMES:
        return None
    if is_foreign(name):
        library, module, *gym_id = name.split(":")
        return _module(module) if gym_id or library != "gym" else None
    if user_code.names_python(name):
        place, function = user_code.parts(name)
        if not place.endswith(".py"):
            return _module(place)
        return _Need(_absolute(place).parent, _absolute(place), f":{function}")
    if not (found := find_player(name)):
        return None
    player = _absolute(str(found))
    return _Need(
        next((p for p in player.parents[2:3] if p.suffix == ".app"), player.parent), player
    )


def _absolute(name: str) -> Path:
    path = Path(name).expanduser()
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _module(name: str) -> _Need | None:
    """The folder that it is imported from, unless that is Python's own or pip's."""
    top = name.partition(".")[0]
    spec = importlib.machinery.PathFinder.find_spec(top, [*sys.path, str(Path.cwd())])
    if not spec or top == "tiltyard" or top in sys.stdlib_module_names:
        return None
    root = Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).parent
    return None if root.name in ("site-packages", "dist-packages") else _Need(root.resolve(), None)


def _files(root: Path, results: Path) -> list[Path]:
    found, size, results = [root] if root.is_file() else [], 0, results.resolve()
    for folder, folders, files in os.walk(root, followlinks=True):
        folders[:] = sorted(name for name in folders if _travels(Path(folder, name), results))
        for path in (Path(folder, name) for name in sorted(files) if not is_hidden(name)):
            if path.is_file():
                found.append(path)
                size += path.stat().st_size
            if len(found) > MOST_FILES or size > MOST_BYTES:
                raise ConfigError(
                    f"{root} would be sent to the nodes, but holds more than {MOST_FILES:,} files "
                    f"or {MOST_BYTES / 1e9:g} GB. Give the game a folder of its own."
                )
    size = size or sum(path.stat().st_size for path in found)
    log.info("Other nodes get a copy of %s: %d files, %.1f MB.", root, len(found), size / 1e6)
    return found


def _travels(folder: Path, results: Path) -> bool:
    if folder.name.startswith(".") or folder.name.endswith(_UNWANTED):
        return False
    return not (folder.resolve() == results or (folder / "pyvenv.cfg").exists())
