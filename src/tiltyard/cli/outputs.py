"""The `--output` of a command, and the checks that keep it from replacing a file by mistake."""

import argparse
import os
from contextlib import ExitStack
from pathlib import Path

from tiltyard.cli import flags
from tiltyard.core import files
from tiltyard.core.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser, help: str, required: bool = True) -> None:
    """Adds `--output`, `--force` and `--debug`."""
    add_output(parser, help, required)
    flags.add_debug(parser)


def add_output(parser: argparse.ArgumentParser, help: str, required: bool) -> None:
    """Adds `--output` and `--force`."""
    parser.add_argument("--output", "-o", type=Path, required=required, metavar="FILE", help=help)
    add_force(parser)


def add_force(parser: argparse.ArgumentParser) -> None:
    """Adds `--force` as `replace`, because `force` would be taken for the flag of `train`."""
    parser.add_argument(
        "--force", action="store_true", dest="replace", help="replace that file if it exists"
    )


def write(arguments: argparse.Namespace, data: bytes) -> None:
    """Writes the file `--output`, or prints the text if there is none."""
    if arguments.output:
        files.write(checked(arguments), data)
        print(f"Wrote {arguments.output}")
    else:
        print(data.decode(), end="")


def checked(arguments: argparse.Namespace, flag: str = "--output") -> Path:
    """The output's path, if it may and can be written. Call it before the work is done."""
    path: Path = arguments.output
    try:
        if path.is_dir():
            raise ConfigError(f"{path} is a folder. Give {flag} the name of a file.")
        if path.exists() and not arguments.replace:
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
    """Creates the folders and the file that writing needs, and removes them again."""
    with ExitStack() as undo:
        for folder in reversed(path.parents):
            if not folder.exists():
                folder.mkdir()
                undo.callback(folder.rmdir)
        partial = path.with_name(path.name + files.PARTIAL)
        partial.touch()
        files.remove(partial)
