"""`tiltyard export`: writes the ONNX model of a checkpoint."""

import argparse
import re
from pathlib import Path

from tiltyard.cli import outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="a .safetensors or .pt file")
    parser.add_argument(
        "--observations",
        nargs="+",
        type=_shape,
        metavar="SHAPE",
        help="the shape of each sensor, such as 3x84x84 8 2:goal; a .pt file needs this if there "
        "is no model beside it",
    )
    parser.add_argument(
        "--engine",
        choices=["barracuda", "sentis"],
        help="write buffer sensors for the Unity package 2.x (barracuda) or for later ones "
        "(sentis); the default is the same as in training",
    )
    parser.add_argument("--config", metavar="FILE", help="a configuration with your own encoders")
    outputs.add_arguments(parser, "the .onnx file to write")


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.checkpoints import exporting
    from tiltyard.config.load import load
    from tiltyard.core.specs import ObservationSpec
    from tiltyard.metrics import console

    outputs.checked(arguments)
    sensors = [ObservationSpec(shape, goal=goal) for shape, goal in arguments.observations or ()]
    with console.messages():
        options = load(arguments.config, {})
        model = exporting.model_of(arguments.checkpoint, sensors, arguments.engine, options)
    outputs.write(arguments, model)


def _shape(text: str) -> tuple[tuple[int, ...], bool]:
    """A sensor's shape, and whether it is a goal."""
    match = re.fullmatch(r"([0-9]{1,7}(?:x[0-9]{1,5}){0,2})(:goal)?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is not a shape such as 8, 20x23 or 3x84x84")
    return tuple(map(int, match[1].split("x"))), bool(match[2])
