"""`tiltyard play`: shows a model playing, in a window or as a video."""

import argparse
from pathlib import Path

from tiltyard.cli import flags, outputs, playing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help=playing.MODEL_HELP)
    add("--video", type=Path, dest="output", metavar="FILE", help="write a .gif or .mp4 file")
    outputs.add_force(parser)
    add("--seconds", type=flags.positive_float, help="how long to play (default for a video: 10)")
    add(
        "--fps",
        type=flags.positive_float,
        help="game steps per second (default: 20, or the rate of a Gymnasium environment)",
    )
    playing.add_arguments(parser, "env", "deterministic", "time_scale", "width", "height")


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.metrics import console
    from tiltyard.tools import playback, viewer

    file = arguments.output and outputs.checked(arguments, "--video")
    with console.messages():
        options = playing.options(arguments, None if file else viewer.AT_NORMAL_SPEED)
        playback.play(arguments.model, options, file, arguments.seconds, arguments.fps)
