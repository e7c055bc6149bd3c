"""`tiltyard play`."""

import argparse
from pathlib import Path

from tiltyard.cli import outputs, playing

SUMMARY = "watch a model play, in a window or as a video"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help=playing.MODEL)
    add("--video", type=Path, dest="output", metavar="FILE", help="a .gif or .mp4; needs no screen")
    add("--force", action="store_true", dest="replace", help="replace that file if it exists")
    add("--seconds", type=playing.above_zero, metavar="S", help="how long (10 for a video)")
    add("--fps", type=playing.above_zero, help="steps a second (20, or a Gymnasium game's own)")
    playing.add_arguments(parser, ["env", "deterministic", "time_scale", "width", "height"])


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.metrics import console
    from tiltyard.tools import playback, viewer

    file = arguments.output and outputs.unused(arguments.output, arguments.replace, "--video")
    with console.messages():
        options = playing.options(arguments, None if file else viewer.AT_NORMAL_SPEED)
        playback.play(arguments.model, options, file, arguments.seconds, arguments.fps)
