"""`tiltyard report`."""

import argparse
from pathlib import Path

from tiltyard.cli import outputs
from tiltyard.core.errors import require

SUMMARY = "write one HTML page that compares runs, Tiltyard's or ML-Agents'"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="a run's folder, or a folder of runs"
    )
    outputs.add_arguments(parser, "the page")


def execute(arguments: argparse.Namespace) -> None:
    require("matplotlib", "view", "A report")
    from tiltyard.core import files
    from tiltyard.metrics import console, history
    from tiltyard.tools.report import page

    path = outputs.checked(arguments)
    with console.messages():
        runs = [history.read(folder) for folder in history.find_runs(arguments.runs)]
    files.write(path, page.page(runs).encode(errors="replace"))
    print(f"Wrote {path}, of {len(runs)} run{'s' * (len(runs) > 1)}.")
