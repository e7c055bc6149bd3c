"""`tiltyard demo`: lists, trims, merges and converts demonstrations."""

import argparse
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tiltyard.cli import outputs
from tiltyard.core.errors import ConfigError

if TYPE_CHECKING:
    from tiltyard.demos import Demo

_ACTIONS = {
    "show": "list the episodes",
    "trim": "keep only some episodes",
    "merge": "join several files into one",
    "convert": "convert a .demo file to NumPy's .npz format, or back",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    for name, summary in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=summary)
        add = action.add_argument
        nargs = "+" if name == "merge" else 1
        add("files", type=Path, nargs=nargs, metavar="FILE", help="a .demo or .npz file")
        add("--order", choices=["recorder", "aligned"], help="the same as the setting demo_order")
        if name == "trim":
            add("--episodes", type=_ranges, metavar="LIST", help="keep these, such as 1-4,7,9-")
            add("--min-return", type=float, metavar="X", help="drop episodes with a lower return")
        if name != "show":
            outputs.add_arguments(action, "the .demo or .npz file to write")


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard import demos
    from tiltyard.metrics import console
    from tiltyard.wire.demo import without_empty

    with console.messages():
        paths = without_empty(arguments.files)
        demo = demos.join([demos.read(path, order=arguments.order) for path in paths])
    if arguments.action == "show":
        _show(demo)
        return
    if arguments.action == "trim":
        kept = [
            demo[rows]
            for number, rows in enumerate(demo.episodes, 1)
            if not arguments.episodes or any(number in span for span in arguments.episodes)
            if arguments.min_return is None or demo.rewards[rows][1:].sum() >= arguments.min_return
        ]
        if not kept:
            raise ConfigError(
                f"None of the {len(demo.episodes)} episodes is left, so nothing was written."
            )
        demo = demos.join(kept)
    path = outputs.checked(arguments)
    if path.suffix.lower() not in (".demo", ".npz"):
        raise ConfigError(f"The name {path} must end in .demo or .npz, which decides the format.")
    demos.write(path, demo)
    print(f"Wrote {len(demo.episodes)} episodes in {len(demo.done)} records to {path}")


def _show(demo: "Demo") -> None:
    print(f"'{demo.name}' of {demo.behavior}: {len(demo.done)} records, with {demo._spec}")
    print(f"{'Episode':>7} {'Steps':>7} {'Return':>10}  End")
    for number, rows in enumerate(demo.episodes, 1):
        rewards = demo.rewards[rows][1:]
        end = "done" if demo.done[rows][-1] else "unfinished"
        if demo.interrupted[rows][-1]:
            end = "interrupted"
        print(f"{number:>7} {len(rewards):>7} {rewards.sum():>10.3f}  {end}")


def _ranges(text: str) -> list[range]:
    ranges = []
    for part in text.split(","):
        match = re.fullmatch(r"([0-9]+)(-([0-9]*))?", part.strip())
        if not match:
            raise argparse.ArgumentTypeError(f"'{text}' is not a list such as 1-4,7,9-")
        first, dash, last = match.groups()
        end = (last or sys.maxsize) if dash else first
        ranges.append(range(int(first), int(end) + 1))
    return ranges
