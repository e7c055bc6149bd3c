"""`tiltyard check`."""

import argparse
import json
import logging
from collections.abc import Iterator, Mapping
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from tiltyard.core.errors import TiltyardError

SUMMARY = "say what a configuration, demonstration, model, checkpoint or run holds, and if usable"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        help="a .yaml, .json, .demo, .onnx, .safetensors or .pt file, or a run's folder",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--debug", action="store_true", help="show tracebacks")


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.tools.inspection import inspect

    logger, kept = logging.getLogger("tiltyard"), BufferingHandler(capacity=10**6)
    kept.setLevel(logging.WARNING)
    logger.addHandler(kept)
    findings, problem = {}, None
    try:
        findings = inspect(arguments.file)
    except TiltyardError as error:
        problem = error
    finally:
        logger.removeHandler(kept)
    warnings = list(dict.fromkeys(record.getMessage() for record in kept.buffer))
    if arguments.json:
        verdict = {"usable": not problem, "warnings": warnings, "error": problem and str(problem)}
        print(json.dumps({"file": str(arguments.file), **findings, **verdict}, indent=2))
    else:
        for line in [*_lines(findings, ""), *(f"[WARNING] {warning}" for warning in warnings)]:
            print(line)
    if problem:
        raise problem


def _lines(findings: Mapping[str, Any], indent: str) -> Iterator[str]:
    for key, value in findings.items():
        if isinstance(value, Mapping) and value:
            yield f"{indent}{key}:"
            yield from _lines(value, indent + "  ")
        elif value not in (None, {}):
            yield (
                f"{indent}{key}: {value:.6g}"
                if isinstance(value, float)
                else f"{indent}{key}: {value}"
            )
