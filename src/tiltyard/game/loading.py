"""Finding a game's `make` function by name, and saying where its code has failed."""

import importlib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tiltyard.core.errors import GameError, TiltyardError, listing
from tiltyard.core.games import GameQuit
from tiltyard.game.academy import Academy

Make = Callable[..., Any]

_FILE = re.compile(r"(.+\.py)(?::(\w+))?")
_MODULE = re.compile(r"(?![A-Za-z]:)([^\W\d]\w*(?:\.\w+)*):(\w+)")  # but not a drive, C:Game


def names_python(name: str) -> bool:
    return bool(_FILE.fullmatch(name) or _MODULE.fullmatch(name))


def load(name: str) -> Make:
    """`file.py:function`, `package.module:function`, or `file.py` for its `make`."""
    match = _FILE.fullmatch(name) or _MODULE.fullmatch(name)
    assert match
    place, function = match[1], match[2] or "make"
    with blaming_the_game():
        module = _import_file(Path(place)) if match.re is _FILE else import_module(place)
    if not callable(make := getattr(module, function, None)):
        functions = [k for k, v in vars(module).items() if inspect.isfunction(v)]
        raise GameError(f"{place} has no function '{function}'. It has {listing(functions)}.")
    found: Make = make
    return found


def build(make: Make, academy: Academy) -> Any:
    """Let `make` fill the Academy, which becomes the default so that it need not be passed."""
    Academy._default = academy
    made = make(academy) if inspect.signature(make).parameters else make()
    if isinstance(made, Academy) and made is not academy:
        raise GameError(
            "`make` built an Academy of its own, which no trainer would see. "
            "Write `def make(academy):` and add the agents to that one."
        )
    return made


@contextmanager
def blaming_the_game() -> Iterator[None]:
    """Turn an exception in the game's code into a message with its file and line."""
    try:
        yield
    except (TiltyardError, GameQuit):
        raise
    except Exception as error:
        libraries = ("<", str(Path(__file__).parent), str(Path(inspect.__file__).parent))
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if not f.filename.startswith(libraries)]
        own = [f for f in own if "site-packages" not in f.filename] or own
        where = f"\n  {own[-1].filename}, line {own[-1].lineno}: {own[-1].line}" if own else ""
        raise GameError(
            f"The game raised {type(error).__name__}: {error}{where}\n"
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
    _look_in(path.parent)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def import_module(name: str) -> Any:
    _look_in(Path.cwd())
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # one that the game imports
        raise GameError(
            f"There is no module '{name}' here or installed. For a file, add .py."
        ) from error


def _look_in(folder: Path) -> None:
    """Last, so that a file of the game's cannot hide a library from the trainer."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
