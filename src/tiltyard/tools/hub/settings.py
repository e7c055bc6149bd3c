"""A run's settings, made fit to leave this machine or to enter it."""

import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from tiltyard.config import document, record
from tiltyard.core import files
from tiltyard.games import GAMES

_PATH_KEYS = ("demo_path", "init_path", "initialize_from", "results_dir", "teacher", "use")
_GYM_ID = re.compile(r"gym:[\w/.-]+")  # with no module to import
_ROOTED = re.compile(r"[/\\~]|[A-Za-z]:[/\\]|\.\.[/\\]")


def without_paths(tree: Any, key: str = "") -> Any:
    """Of each path only the last name stays. The game's program and its arguments are left out."""
    if isinstance(tree, Mapping):
        kept = _without_programs(tree)
        return {name: without_paths(value, name) for name, value in kept.items()}
    if isinstance(tree, list):
        return [without_paths(value, key) for value in tree]
    if isinstance(tree, str) and (key in _PATH_KEYS or _ROOTED.match(tree)):
        return "results" if key == "results_dir" else PureWindowsPath(tree).name
    return tree


def without_code(tree: Any) -> Any:
    """Nothing is left that names a program to start, a module to import or a cluster to join."""
    if not isinstance(tree, Mapping):
        return tree
    return {
        name: without_code(value)
        for name, value in _without_programs(tree).items()
        if not (isinstance(value, Mapping) and "use" in value)
    }


def write(path: Path, tree: Mapping[str, Any], like: Path) -> None:
    """Keeps the lines with which Tiltyard has begun the file `like`."""
    first_lines = like.read_bytes().splitlines(keepends=True)[:2]
    marks = (record.HEADER.encode(), record.DRAWN_SEED.encode())
    header = b"".join(line for line in first_lines if line.startswith(marks))
    files.write(path, header + document.as_yaml(tree).encode())


def _without_programs(section: Mapping[str, Any]) -> dict[str, Any]:
    game = str(section.get("env_path"))
    is_named = game in GAMES or _GYM_ID.fullmatch(game)
    keys = {"env_args", "ray_address"} | (set() if is_named else {"env_path"})
    return {key: value for key, value in section.items() if key not in keys or value is None}
