"""The arguments that `eval`, `play` and `record` share, and the options that they give."""

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tiltyard.cli import flags
from tiltyard.config.flags import FLAGS

if TYPE_CHECKING:
    from tiltyard.config.run import RunOptions

MODEL_HELP = (
    "an .onnx file, a checkpoint, a run's folder to use the newest models in it, `random`, or a "
    "Python game's `heuristic`"
)


def add_arguments(parser: argparse.ArgumentParser, *train_flags: str) -> None:
    """Adds the shared arguments, and `train_flags` from `tiltyard train`."""
    parser.add_argument(
        "--parameter",
        type=flags.parameter,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set an environment parameter; repeat this flag to set several",
    )
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="take the game and its parameters from this file; a curriculum gives its last lesson",
    )
    flags.add(parser, *train_flags, "env_args", "num_areas", "seed", "base_port", "timeout_wait")
    flags.add(parser, "image_order", "debug")


def options(arguments: argparse.Namespace, engine: Mapping[str, Any] | None = None) -> "RunOptions":
    """Combines `--config` with the flags. The result always has an `evaluation` section.

    `engine` holds default flags. They replace the file's settings, which are meant for training.
    """
    from tiltyard.config.playing import EVALUATION_FLAGS, playing_options

    names = EVALUATION_FLAGS | FLAGS.keys()
    given = {name: x for name, x in vars(arguments).items() if name in names and x is not None}
    return playing_options(arguments.config, {**(engine or {}), **given}, dict(arguments.parameter))
