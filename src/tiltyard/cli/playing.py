"""The arguments that `eval`, `play` and `record` share, and the options that they give."""

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tiltyard.cli import flags
from tiltyard.config.flags import FLAGS

if TYPE_CHECKING:
    from tiltyard.config.run import RunOptions

MODEL_HELP = "an .onnx file, a checkpoint, or a run's folder to use the newest models in it"
_EVALUATION_FLAGS = {"episodes", "max_episode_steps", "deterministic"}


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
    from tiltyard.config.load import load
    from tiltyard.config.parameters import SamplerSettings
    from tiltyard.config.run import EvaluationSettings

    given = {name: value for name, value in vars(arguments).items() if value is not None}
    train_flags = {name: value for name, value in given.items() if name in FLAGS}
    loaded = load(arguments.config, {**(engine or {}), **train_flags}).seeded()
    evaluation = loaded.evaluation or EvaluationSettings()
    env = loaded.env_settings
    if evaluation.env_path and "env" not in given:
        env_args = env.env_args if "env_args" in given else evaluation.env_args
        env = env.model_copy(update={"env_path": evaluation.env_path, "env_args": env_args})
    changes = {name: value for name, value in given.items() if name in _EVALUATION_FLAGS}
    parameters = {name: SamplerSettings.model_validate(x) for name, x in arguments.parameter}
    changes["environment_parameters"] = evaluation.environment_parameters | parameters
    evaluation = evaluation.model_copy(update=changes)
    return loaded.model_copy(update={"evaluation": evaluation, "env_settings": env})
