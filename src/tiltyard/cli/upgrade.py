"""`tiltyard upgrade`."""

import argparse
import sys
from pathlib import Path

from tiltyard.cli import outputs
from tiltyard.config.flags import FLAGS

SUMMARY = "rewrite a configuration of an earlier ML-Agents in today's form"

_FLAGS = ("curriculum", "sampler")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, help="the old file, which is left as it is")
    for name in _FLAGS:
        parser.add_argument(f"--{name}", metavar=FLAGS[name].metavar, help=FLAGS[name].help)
    outputs.add_arguments(parser, "write this file and not to the console", required=False)


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.config import document, load
    from tiltyard.core import files
    from tiltyard.metrics import console

    with console.messages(sys.stderr):
        flags = {name: value for name in _FLAGS if (value := getattr(arguments, name))}
        text = document.as_yaml(load.upgraded(arguments.config, flags))
    if arguments.output:
        files.write(outputs.checked(arguments), text.encode())
        print(f"Wrote {arguments.output}")
    else:
        print(text, end="")
