"""`tiltyard record`: writes a demonstration of one agent's play."""

import argparse
import math
import re
from pathlib import Path

from tiltyard.cli import flags, outputs, playing
from tiltyard.core.errors import ConfigError

# The limits if the user gives none, and there is no window in which to press Escape.
_DEFAULT_EPISODES = 20
_DEFAULT_STEPS = 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env", nargs="?", metavar="GAME", help="the game, as for --env (default: the Editor)")
    output_help = "the .demo file to write (default: a new file in the folder Demonstrations)"
    outputs.add_output(parser, output_help, required=False)
    add(
        "--keyboard",
        nargs="*",
        metavar="KEY=ACTION",
        help="play with the default keys, or with your own, such as left=c0:-1 space=d0:1",
    )
    add("--window", action="store_true", help="open a window, so that a heuristic can read keys")
    add("--behavior", metavar="NAME", help="the behavior to record (default: the first to decide)")
    add(
        "--episodes",
        type=flags.positive_int,
        metavar="N",
        help="end after this many episodes (default: 20; in a window, when you press Escape)",
    )
    add("--steps", type=flags.positive_int, metavar="N", help="end after this many decisions")
    add("--fps", type=flags.positive_float, help="game steps per second in a window (default: 20)")
    playing.add_arguments(parser, "time_scale", "width", "height")


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.metrics import console
    from tiltyard.tools import keyboard, recording, viewer

    arguments.output = arguments.output or _new_file(arguments.env or "Editor")
    path = outputs.checked(arguments)
    if path.suffix.lower() != ".demo":
        raise ConfigError(f"The name {path} must end in .demo.")
    by_keyboard = arguments.keyboard is not None
    window = arguments.window or by_keyboard
    has_end = window or arguments.episodes or arguments.steps
    settings = recording.RecordSettings(
        behavior=arguments.behavior,
        bindings=list(map(keyboard.parse, arguments.keyboard)) if by_keyboard else None,
        window=window,
        max_episodes=(arguments.episodes or math.inf) if has_end else _DEFAULT_EPISODES,
        max_steps=(arguments.steps or math.inf) if has_end else _DEFAULT_STEPS,
        fps=arguments.fps,
    )
    with console.messages():
        recording.record(path, playing.options(arguments, viewer.AT_NORMAL_SPEED), settings)


def _new_file(game: str) -> Path:
    """The first free name of Demonstrations/Game.demo, Game_0.demo, Game_1.demo and so on."""
    name = re.sub(r"[^\w-]+", "_", Path(game).stem)
    path = Path("Demonstrations", f"{name}.demo")
    number = 0
    while path.exists():
        path = path.with_stem(f"{name}_{number}")
        number += 1
    return path
