"""`tiltyard upgrade`: converts a configuration of an older ML-Agents."""

import argparse
import sys
from pathlib import Path

from tiltyard.cli import flags, outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, help="the old file, which is not changed")
    flags.add(parser, "curriculum", "sampler")
    outputs.add_arguments(parser, "write this file instead of printing", required=False)


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.config import document, load
    from tiltyard.metrics import console

    files = {"curriculum": arguments.curriculum, "sampler": arguments.sampler}
    given = {name: path for name, path in files.items() if path}
    with console.messages(sys.stderr):
        text = document.as_yaml(load.upgraded(arguments.config, given))
    outputs.write(arguments, text.encode())
