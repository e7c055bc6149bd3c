"""`tiltyard sweep`: searches for the best settings by training many times."""

import argparse

from tiltyard.cli import flags
from tiltyard.config.flags import FLAGS
from tiltyard.core.errors import require

_TRAIN_FLAGS = [
    name
    for name, flag in FLAGS.items()
    if flag.section in ("env_settings", "evaluation") and name != "wait_for_play"
] + ["results_dir", "no_graphics", "time_scale", "device", "trainer", "max_steps", "debug"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", help="a YAML configuration with a `sweep` section")
    add(
        "--trials",
        type=flags.positive_int,
        metavar="N",
        help="how many trials to run, counting those before a resume (default: 20)",
    )
    add(
        "--parallel", type=flags.positive_int, metavar="N", help="run N trials at once (default: 1)"
    )
    add("--run-id", default="sweep", metavar="NAME", help="the sweep's folder (default: sweep)")
    add("--resume", action="store_true", help="continue the sweep in that folder")
    flags.add(parser, *_TRAIN_FLAGS)


def execute(arguments: argparse.Namespace) -> None:
    require("optuna", "tune", "A sweep")
    from tiltyard.config.load import load
    from tiltyard.games import CONFIGS
    from tiltyard.metrics import console
    from tiltyard.tools.sweep.study import sweep

    with console.messages():
        given = {name: value for name, value in vars(arguments).items() if name in FLAGS}
        options = load(arguments.config, given, CONFIGS)
        counts = {"trials": arguments.trials, "parallel": arguments.parallel}
        changes = {name: count for name, count in counts.items() if count}
        settings = options.sweep and options.sweep.model_copy(update=changes)
        sweep(options.model_copy(update={"sweep": settings}))
