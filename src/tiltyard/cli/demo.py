"""`tiltyard demo`."""

import argparse
import re
from pathlib import Path

from tiltyard.cli import outputs
from tiltyard.core.errors import ConfigError

SUMMARY = "show, trim, merge or convert demonstrations"

_ACTIONS = {
    "show": "list the episodes",
    "trim": "keep only some episodes",
    "merge": "join several files",
    "convert": "turn .demo into NumPy's .npz, or back",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    for name, summary in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=summary)
        add = action.add_argument
        add(
            "files",
            type=Path,
            nargs="+" if name == "merge" else 1,
            metavar="FILE",
            help=".demo or .npz",
        )
        add("--order", choices=["recorder", "aligned"], help="as demo_order in a configuration")
        if name == "trim":
            add(
                "--episodes", type=_numbers, metavar="LIST", help="as `show` numbers them: 1-4,7,9-"
            )
            add("--min-return", type=float, metavar="X", help="drop episodes that earned less")
        if name != "show":
            outputs.add_arguments(action, "a .demo or .npz file")


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard import demos
    from tiltyard.metrics import console
    from tiltyard.wire.demo import without_empty

    with console.messages():
        paths = without_empty(arguments.files)
        demo = demos.join([demos.read(path, order=arguments.order) for path in paths])
    episodes = {number: demo[rows] for number, rows in enumerate(demo.episodes, 1)}
    returns = {number: each.rewards[1:].sum() for number, each in episodes.items()}
    if arguments.action == "show":
        print(f"'{demo.name}' of {demo.behavior}: {len(demo.done)} records, with {demo._spec}")
        print(f"{'Episode':>7} {'Steps':>7} {'Return':>10}  End")
        for number, each in episodes.items():
            end = (
                "interrupted" if each.interrupted[-1] else "done" if each.done[-1] else "unfinished"
            )
            print(f"{number:>7} {len(each.done) - 1:>7} {returns[number]:>10.3f}  {end}")
        return
    if arguments.action == "trim":
        spans, least = arguments.episodes or [(1, None)], arguments.min_return
        kept = [
            each
            for n, each in episodes.items()
            if any(first <= n <= (last or n) for first, last in spans)
            and (least is None or returns[n] >= least)
        ]
        if not kept:
            raise ConfigError(
                f"None of the {len(episodes)} episodes is left, so nothing was written."
            )
        demo = demos.join(kept)
    if (path := outputs.checked(arguments)).suffix.lower() not in (".demo", ".npz"):
        raise ConfigError(f"The name {path} must end in .demo or .npz, which decides the format.")
    demos.write(path, demo)
    print(f"Wrote {len(demo.episodes)} episodes in {len(demo.done)} records to {path}")


def _numbers(text: str) -> list[tuple[int, int | None]]:
    matches = [re.fullmatch(r"\s*([0-9]+)(-([0-9]*))?\s*", part) for part in text.split(",")]
    if not all(matches):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list such as 1-4,7,9-")
    return [(int(m[1]), int(m[3] or 0) or None if m[2] else int(m[1])) for m in matches if m]
