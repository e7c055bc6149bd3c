"""`tiltyard train`, which is also `mlagents-learn`."""

import argparse
from collections.abc import Callable

from tiltyard.config.flags import FLAGS, spelling

SUMMARY = "train the agents of a game, and export their models"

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
        add_flag(groups.get(flag.section or "", parser).add_argument, name)
    groups["env_settings"].add_argument(
        "--host",
        metavar="ADDRESS",
        help="listen here and not on loopback; whoever reaches the port can act as the game",
    )


def add_flag(add: Callable[..., object], name: str) -> None:
    if (flag := FLAGS[name]).metavar is None:
        add(spelling(name), action="store_true", default=None, help=flag.help)
    else:
        nargs = argparse.REMAINDER if name == "env_args" else None
        add(spelling(name), nargs=nargs, metavar=flag.metavar, help=flag.help)


def execute(arguments: argparse.Namespace, usual: str = "auto") -> None:
    """`usual` is the trainer when there is no configuration."""
    from tiltyard.metrics import console
    from tiltyard.training import train
    from tiltyard.training.launch import launch_options

    with console.messages() as terminal:
        flags = {name: getattr(arguments, name) for name in FLAGS}
        options = launch_options(arguments.config, flags, usual)
        arguments.debug = options.debug  # the file can ask for tracebacks too
        train.run(options, arguments.host, (), terminal)
