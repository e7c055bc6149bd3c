"""The file that a command writes."""

import argparse
from pathlib import Path

from tiltyard.core.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser, what: str, required: bool = True) -> None:
    parser.add_argument("--output", "-o", type=Path, required=required, metavar="FILE", help=what)
    parser.add_argument("--force", action="store_true", help="replace that file if it exists")
    parser.add_argument("--debug", action="store_true", help="show tracebacks")


def checked(arguments: argparse.Namespace) -> Path:
    return unused(arguments.output, arguments.force, "--output")


def unused(path: Path, force: bool, flag: str) -> Path:
    if path.exists() and not force:
        raise ConfigError(f"{path} already exists. Use --force to replace it, or another {flag}.")
    return path
