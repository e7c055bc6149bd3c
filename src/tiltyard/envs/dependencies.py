"""The files that a name in the settings depends on, which a cluster copies to its other nodes."""

import importlib.machinery
import sys
from pathlib import Path
from typing import NamedTuple


class Dependency(NamedTuple):
    """Files to copy. On another node, the name becomes the copy of `path`, followed by `suffix`."""

    root: Path  # the folder, or the single file, that is copied
    path: Path | None = None  # None for a module: its name stays, and `root` joins `sys.path`
    suffix: str = ""


def absolute(name: str | Path) -> Path:
    """The path with its folders resolved. A link to a file keeps its own name."""
    path = Path(name).expanduser()
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def module_dependency(name: str) -> Dependency | None:
    """The folder that a module is imported from. None for Python's own and for installed ones."""
    top = name.partition(".")[0]
    spec = importlib.machinery.PathFinder.find_spec(top, [*sys.path, str(Path.cwd())])
    if not spec or top == "tiltyard" or top in sys.stdlib_module_names:
        return None
    root = Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).parent
    return None if root.name in ("site-packages", "dist-packages") else Dependency(root.resolve())
