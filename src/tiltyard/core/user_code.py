"""Finding a user's function or class by name, and saying where their code has failed."""

import importlib
import importlib.util
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from tiltyard.core.errors import GameError, TiltyardError, listing
from tiltyard.core.games import GameQuit

_FILE = re.compile(r"(.+\.py)(?::(\w+))?")
_MODULE = re.compile(r"(?![A-Za-z]:)([^\W\d]\w*(?:\.\w+)*):(\w+)")  # but not a drive, C:Game


def names_python(name: str) -> bool:
    """Whether a name has the form `file.py`, `file.py:function` or `module:function`."""
    return bool(_FILE.fullmatch(name) or _MODULE.fullmatch(name))


def parts(name: str) -> tuple[str, str]:
    """The file or module in a name, and the function or class that is wanted from it."""
    match = _FILE.fullmatch(name) or _MODULE.fullmatch(name)
    assert match
    return match[1], match[2] or "make"


def load_class(name: str) -> Callable[..., Any]:
    """The same class each time, until its file changes, so that its uses share compilations."""
    file = _FILE.fullmatch(name)
    path = Path(file[1]).expanduser().absolute() if file else None
    return _load_class(name, path, path and path.is_file() and path.stat().st_mtime_ns)


@cache
def _load_class(name: str, *_: object) -> Callable[..., Any]:
    return load(name, culprit=name)


def load(name: str, culprit: str = "The game") -> Callable[..., Any]:
    """`file.py:function`, `package.module:function`, or `file.py` for its `make`."""
    location, function = parts(name)
    with blaming(culprit):
        module = (
            _import_file(Path(location)) if location.endswith(".py") else import_module(location)
        )
    found: Callable[..., Any] | None = getattr(module, function, None)
    if not callable(found):
        own = [k for k, v in vars(module).items() if callable(v) and inspect.getmodule(v) is module]
        kind = "class" if function[0].isupper() else "function"
        raise GameError(f"{location} has no {kind} '{function}'. It has {listing(own)}.")
    return found


@contextmanager
def blaming(culprit: str = "The game") -> Iterator[None]:
    """Turn an exception in the user's code into a message with its file and line."""
    try:
        yield
    except (TiltyardError, GameQuit):
        raise
    except Exception as error:
        layers = ("core", "envs", "game", "nets")
        ours = (str(Path(__file__).parents[1] / layer) + os.sep for layer in layers)
        libraries = ("<", *ours, str(Path(inspect.__file__).parent))
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if not f.filename.startswith(libraries)]
        own = [f for f in own if "site-packages" not in f.filename] or own
        where = f"\n  {own[-1].filename}, line {own[-1].lineno}: {own[-1].line}" if own else ""
        raise GameError(
            f"{culprit} raised {type(error).__name__}: {error}{where}\n"
            "Run with --debug for the traceback."
        ) from error


def _import_file(path: Path) -> Any:
    path = path.expanduser().absolute()
    # A name of its own, or a game called random.py would replace that module.
    spec = importlib.util.spec_from_file_location(f"tiltyard_game_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise GameError(
            f"There is no file {path}. `tiltyard new NAME` writes a game to start from."
        )
    _add_to_path(path.parent)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def import_module(name: str) -> Any:
    """Import a module that is installed, or lies in the working folder."""
    _add_to_path(Path.cwd())
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # one that the game imports
        raise GameError(
            f"There is no module '{name}' here or installed. For a file, add .py."
        ) from error


def _add_to_path(folder: Path) -> None:
    """The folder goes last, so that a game's file cannot hide a library from the trainer."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
