"""`tiltyard schema`: describes every key of the configuration."""

import argparse
import json

from tiltyard.cli import outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="write tables of all keys instead")
    outputs.add_arguments(parser, "write this file instead of printing", required=False)


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.config import schema

    text = schema.reference() if arguments.markdown else json.dumps(schema.json_schema(), indent=2)
    outputs.write(arguments, f"{text.rstrip()}\n".encode())
