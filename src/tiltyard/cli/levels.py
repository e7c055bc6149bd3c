"""`tiltyard levels`: writes weaker models of a run, for the difficulty levels of a game."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path

from tiltyard.cli import flags, outputs, playing
from tiltyard.core import files

_SHARES = {"easy": 0.3, "medium": 0.6, "hard": 0.9}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, help="a run's folder to use its best model, or a checkpoint")
    add("--behavior", metavar="NAME", help="the behavior, if the run has several")
    for name, share in _SHARES.items():
        text = f"its share of the way from random to best (default: {share})"
        add(f"--{name}", type=_share, default=share, metavar="SHARE", help=text)
    add(
        "--episodes",
        type=flags.positive_int,
        default=200,
        metavar="N",
        help="how many episodes each trial plays; there are about 35 trials (default: 200)",
    )
    add("--output", "-o", type=Path, default=Path(), metavar="DIR", help="the folder to write into")
    outputs.add_force(parser)
    playing.add_arguments(parser, "env", "num_envs", "no_graphics", "time_scale")


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.metrics import console
    from tiltyard.tools import levels

    source = levels.best_checkpoint(arguments.run, arguments.behavior)
    paths = {name: arguments.output / f"{source.parent.name}-{name}.onnx" for name in _SHARES}
    for path in paths.values():
        outputs.checked(argparse.Namespace(output=path, replace=arguments.replace))
    shares = {name: getattr(arguments, name) for name in _SHARES}
    with console.messages(sys.stderr), redirect_stdout(sys.stderr):  # a game may print
        made = list(levels.levels(source, shares, playing.options(arguments)))
    for level in made:
        line = f"{level.name}: mean_return {level.returns}"
        if level.name in paths:
            files.write(paths[level.name], level.model)
            line += f", {level.share:.0%} of the way: {paths[level.name]}"
        print(line)


def _share(text: str) -> float:
    if not (share := flags.positive_float(text)) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a share between 0 and 1, such as 0.5")
    return share
