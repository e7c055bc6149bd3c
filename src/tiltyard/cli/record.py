"""`tiltyard record`."""

import argparse
import math
import re
from itertools import chain, count
from pathlib import Path

from tiltyard.cli import outputs, playing
from tiltyard.core.errors import ConfigError

SUMMARY = "record a demonstration, from the keyboard or a Python game's heuristic"

_EPISODES, _STEPS = 20, 100_000  # when nobody watches, and so nobody would end it


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env", nargs="?", metavar="GAME", help="as --env of `train` (the Editor)")
    add("--output", "-o", type=Path, metavar="FILE", help="a .demo file (in Demonstrations)")
    add("--force", action="store_true", dest="replace", help="replace that file if it exists")
    add(
        "--keyboard",
        nargs="*",
        metavar="KEY=ACTION",
        help="play it yourself, with the usual keys or such as left=c0:-1 space=d0:1",
    )
    add("--window", action="store_true", help="show the heuristic, which can then read the keys")
    add("--behavior", metavar="NAME", help="whose agent to record (the first to decide)")
    add("--episodes", type=playing.positive, metavar="N", help="(20; in a window, until Escape)")
    add("--steps", type=playing.positive, metavar="N", help="end after this many decisions")
    add("--fps", type=playing.above_zero, help="steps a second in a window (20)")
    playing.add_arguments(parser, ["time_scale", "width", "height"])


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.metrics import console
    from tiltyard.tools import keyboard, recording, viewer

    path = arguments.output or _new_file(arguments.env or "Editor")
    if outputs.unused(path, arguments.replace, "--output").suffix.lower() != ".demo":
        raise ConfigError(f"The name {path} must end in .demo.")
    keys = None if arguments.keyboard is None else list(map(keyboard.parse, arguments.keyboard))
    watched = arguments.window or keys is not None
    episodes = arguments.episodes or (math.inf if watched or arguments.steps else _EPISODES)
    steps = arguments.steps or (math.inf if watched or arguments.episodes else _STEPS)
    wishes = recording.Wishes(arguments.behavior, keys, watched, episodes, steps, arguments.fps)
    with console.messages():
        recording.record(path, playing.options(arguments, viewer.AT_NORMAL_SPEED), wishes)


def _new_file(game: str) -> Path:
    name = re.sub(r"[^\w-]+", "_", Path(game).stem)
    suffixes = chain([""], (f"_{number}" for number in count()))
    paths = (Path("Demonstrations", f"{name}{suffix}.demo") for suffix in suffixes)
    return next(path for path in paths if not path.exists())
