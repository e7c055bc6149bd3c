"""The file that a command writes."""

import argparse
import os
from contextlib import ExitStack
from pathlib import Path

from tiltyard.core import files
from tiltyard.core.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser, what: str, required: bool = True) -> None:
    parser.add_argument("--output", "-o", type=Path, required=required, metavar="FILE", help=what)
    parser.add_argument("--force", action="store_true", help="replace that file if it exists")
    parser.add_argument("--debug", action="store_true", help="show tracebacks")


def checked(arguments: argparse.Namespace) -> Path:
    return unused(arguments.output, arguments.force, "--output")


def unused(path: Path, force: bool, flag: str) -> Path:
    """Refuses, before any work is done, a file that may not or cannot be written."""
    try:
        if path.is_dir():
            raise ConfigError(f"{path} is a folder. Give {flag} the name of a file.")
        if path.exists() and not force:
            raise ConfigError(
                f"{path} already exists. Use --force to replace it, or another {flag}."
            )
        if path.exists() and not os.access(path, os.W_OK):
            raise ConfigError(f"{path} is read-only. Use another {flag}.")
        _try_writing(path)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Use another {flag}.") from error
    return path


def _try_writing(path: Path) -> None:
    """Makes the folders and the file that writing would, and removes them again."""
    with ExitStack() as undo:
        for folder in reversed(path.parents):
            if not folder.exists():
                folder.mkdir()
                undo.callback(folder.rmdir)
        partial = path.with_name(path.name + files.PARTIAL)
        partial.touch()
        files.remove(partial)
