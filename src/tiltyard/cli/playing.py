"""The flags that `eval`, `play` and `record` share."""

import argparse
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tiltyard.cli import train
from tiltyard.config.flags import FLAGS

if TYPE_CHECKING:
    from tiltyard.config.run import RunOptions

MODEL = "an .onnx file, a checkpoint, or a run's folder for the newest model of each behavior"
_GAME = ("env_args", "num_areas", "seed", "base_port", "timeout_wait", "image_order", "debug")


def add_arguments(parser: argparse.ArgumentParser, flags: Iterable[str] = ()) -> None:
    parser.add_argument(
        "--parameter",
        type=_parameter,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an environment parameter; give it once for each",
    )
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="take the game and its parameters from here, with each curriculum's last lesson",
    )
    for name in (*flags, *_GAME):
        train.add_flag(parser.add_argument, name)


def options(arguments: argparse.Namespace, engine: Mapping[str, Any] | None = None) -> "RunOptions":
    """Its `evaluation` is set. `engine` replaces the file's settings, which are for training."""
    from tiltyard.config.load import load
    from tiltyard.config.parameters import SamplerSettings
    from tiltyard.config.run import EvaluationSettings

    given = {name: value for name, value in vars(arguments).items() if name in FLAGS}
    given = {**(engine or {}), **{name: x for name, x in given.items() if x is not None}}
    loaded = load(arguments.config, given).seeded()
    rules, env = loaded.evaluation or EvaluationSettings(), loaded.env_settings
    if rules.env_path and "env" not in given:
        env_args = env.env_args if "env_args" in given else rules.env_args
        env = env.model_copy(update={"env_path": rules.env_path, "env_args": env_args})
    chosen = {name: SamplerSettings.model_validate(value) for name, value in arguments.parameter}
    changes: dict[str, Any] = {"environment_parameters": rules.environment_parameters | chosen}
    for name in ("episodes", "max_episode_steps", "deterministic"):
        changes[name] = getattr(arguments, name, None) or getattr(rules, name)
    return loaded.model_copy(
        update={"evaluation": rules.model_copy(update=changes), "env_settings": env}
    )


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 up")
    return int(text)


def above_zero(text: str) -> float:
    if not 0 < _number(text) < math.inf:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number above 0")
    return float(text)


def _parameter(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    if not (name.strip() and name.isascii() and abs(_number(value)) < 1e38):
        raise argparse.ArgumentTypeError(f"'{text}' is not an ASCII name and a number, as in a=0.5")
    return name.strip(), float(value)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
