"""`tiltyard schema`."""

import argparse
import json

from tiltyard.cli import outputs

SUMMARY = "write the JSON Schema of the configuration, with which editors complete it"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="tables of all keys instead")
    outputs.add_arguments(parser, "where to write it (standard output)", required=False)


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.config import schema
    from tiltyard.core import files

    text = schema.reference() if arguments.markdown else json.dumps(schema.json_schema(), indent=2)
    if arguments.output:
        files.write(outputs.checked(arguments), (text.rstrip() + "\n").encode())
        print(f"Wrote {arguments.output}")
    else:
        print(text.rstrip())
