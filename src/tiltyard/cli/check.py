"""`tiltyard check`: prints what a file holds, and whether it is usable."""

import argparse
import json
import logging
from collections.abc import Mapping
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from tiltyard.cli import flags
from tiltyard.core.errors import TiltyardError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        help="a .yaml, .json, .demo, .onnx, .safetensors or .pt file, or a run's folder",
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    flags.add_debug(parser)


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.tools.inspection import inspect

    handler = BufferingHandler(capacity=10**6)
    handler.setLevel(logging.WARNING)
    logger = logging.getLogger("tiltyard")
    logger.addHandler(handler)
    facts = {}
    problem = None
    try:
        facts = inspect(arguments.file)
    except TiltyardError as error:
        problem = error
    finally:
        logger.removeHandler(handler)
    warnings = list(dict.fromkeys(record.getMessage() for record in handler.buffer))
    if arguments.json:
        outcome = {"usable": not problem, "warnings": warnings, "error": problem and str(problem)}
        print(json.dumps({"file": str(arguments.file), **facts, **outcome}, indent=2))
    else:
        _print_tree(facts)
        for warning in warnings:
            print(f"[WARNING] {warning}")
    if problem:
        raise problem


def _print_tree(facts: Mapping[str, Any], indent: str = "") -> None:
    for key, value in facts.items():
        if value in (None, {}):
            continue
        if isinstance(value, Mapping):
            print(f"{indent}{key}:")
            _print_tree(value, indent + "  ")
        elif isinstance(value, float):
            print(f"{indent}{key}: {value:.6g}")
        else:
            print(f"{indent}{key}: {value}")
