"""`tiltyard sweep`."""

import argparse

from tiltyard.cli import playing, train
from tiltyard.config.flags import FLAGS
from tiltyard.core.errors import require

SUMMARY = "search the ranges of a configuration for the best settings"

_TAKEN = [
    *(name for name, flag in FLAGS.items() if flag.section in ("env_settings", "evaluation")),
    *("results_dir", "no_graphics", "time_scale", "device", "trainer", "max_steps", "debug"),
]
_TAKEN.remove("wait_for_play")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", help="a YAML configuration with a `sweep` section")
    add("--trials", type=playing.positive, metavar="N", help="with those before a resume (20)")
    add("--parallel", type=playing.positive, metavar="N", help="trials at once (1)")
    add("--run-id", default="sweep", metavar="NAME", help="name of the sweep's folder (sweep)")
    add("--resume", action="store_true", help="go on with that sweep")
    for name in _TAKEN:
        train.add_flag(add, name)


def execute(arguments: argparse.Namespace) -> None:
    require("optuna", "tune", "A sweep")
    from tiltyard.config.load import load
    from tiltyard.games import CONFIGS
    from tiltyard.metrics import console
    from tiltyard.tools.sweep.study import sweep

    with console.messages():
        flags = {name: getattr(arguments, name) for name in [*_TAKEN, "run_id", "resume"]}
        options = load(arguments.config, flags, CONFIGS)
        counts = {name: n for name in ("trials", "parallel") if (n := getattr(arguments, name))}
        settings = options.sweep and options.sweep.model_copy(update=counts)
        sweep(options.model_copy(update={"sweep": settings}))
