"""`tiltyard report`: writes an HTML page that compares runs."""

import argparse
from pathlib import Path

from tiltyard.cli import outputs
from tiltyard.core import files
from tiltyard.core.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="a run's folder, or a folder of runs"
    )
    outputs.add_arguments(parser, "the HTML file to write")


def execute(arguments: argparse.Namespace) -> None:
    require("matplotlib", "view", "A report")
    require("jinja2", "view", "A report")
    from tiltyard.metrics import console, history
    from tiltyard.tools.report import page

    path = outputs.checked(arguments)
    with console.messages():
        runs = [history.read(folder) for folder in history.find_runs(arguments.runs)]
    files.write(path, page.render(runs).encode(errors="replace"))
    print(f"Wrote {path}, of {len(runs)} {'runs' if len(runs) > 1 else 'run'}.")
