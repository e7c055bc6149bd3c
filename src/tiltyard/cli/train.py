"""`tiltyard train`, which is also `mlagents-learn`: trains the agents of a game."""

import argparse
from typing import TYPE_CHECKING

from tiltyard.cli import flags
from tiltyard.config.flags import FLAGS

if TYPE_CHECKING:
    from tiltyard.config.run import RunOptions

_GROUPS = {
    "env_settings": "the game",
    "checkpoint_settings": "the run",
    "evaluation": "evaluation during training",
    "engine_settings": "the Unity engine",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", help="a YAML configuration, as for ML-Agents")
    groups = {section: parser.add_argument_group(title) for section, title in _GROUPS.items()}
    for name, flag in FLAGS.items():
        flags.add(groups.get(flag.section or "", parser), name)
    groups["env_settings"].add_argument(
        "--host",
        metavar="ADDRESS",
        help="listen on this address instead of localhost; anyone who can reach the port can then "
        "pretend to be the game",
    )


def execute(arguments: argparse.Namespace, default_trainer: str = "auto") -> None:
    """Trains. `default_trainer` is used if there is no configuration."""
    from tiltyard.metrics import console
    from tiltyard.training import train

    with console.messages() as terminal:
        options = options_of(arguments, default_trainer)
        arguments.debug = options.debug  # the file can ask for tracebacks too
        train.run(options, arguments.host, (), terminal)


def options_of(arguments: argparse.Namespace, default_trainer: str) -> "RunOptions":
    from tiltyard.training.launch import launch_options

    given = {name: getattr(arguments, name) for name in FLAGS}
    return launch_options(arguments.config, given, default_trainer)
