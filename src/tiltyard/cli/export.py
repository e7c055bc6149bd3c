"""`tiltyard export`."""

import argparse
import re
from pathlib import Path

from tiltyard.cli import outputs

SUMMARY = "write the ONNX model of a checkpoint, Tiltyard's or ML-Agents'"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="a .safetensors or .pt file")
    parser.add_argument(
        "--observations",
        nargs="+",
        type=_shape,
        metavar="SHAPE",
        help="for a .pt file with no model beside it: each sensor, as in 3x84x84 8 2:goal",
    )
    parser.add_argument(
        "--engine",
        choices=["barracuda", "sentis"],
        help="lay buffer sensors out for Unity package 2.x, or for later ones (as in training)",
    )
    parser.add_argument("--config", metavar="FILE", help="the one that names your own encoders")
    outputs.add_arguments(parser, "the model")


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.checkpoints import exporting
    from tiltyard.config.load import load
    from tiltyard.core import files
    from tiltyard.core.specs import ObservationSpec
    from tiltyard.metrics import console

    path = outputs.checked(arguments)
    sensors = [ObservationSpec(shape, goal=goal) for shape, goal in arguments.observations or ()]
    with console.messages():
        options = load(arguments.config, {})
        model = exporting.model_of(arguments.checkpoint, sensors, arguments.engine, options)
        files.write(path, model)
    print(f"Wrote {path}")


def _shape(text: str) -> tuple[tuple[int, ...], bool]:
    if not (match := re.fullmatch(r"([0-9]{1,7}(?:x[0-9]{1,5}){0,2})(:goal)?", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a shape such as 8, 20x23 or 3x84x84")
    return tuple(map(int, match[1].split("x"))), bool(match[2])
