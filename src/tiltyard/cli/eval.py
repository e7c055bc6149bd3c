"""`tiltyard eval`: prints the mean return of one model, or compares two."""

import argparse
import json
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from tiltyard.cli import flags, playing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help=playing.MODEL_HELP)
    add("--against", type=Path, metavar="MODEL", help="a model to play against, or to compare with")
    add(
        "--episodes",
        type=flags.positive_int,
        default=100,
        metavar="N",
        help="how many episodes each model plays (default: 100)",
    )
    add(
        "--max-episode-steps",
        type=flags.positive_int,
        metavar="N",
        help="after this many decisions, count an episode with its return so far (default: 10000)",
    )
    add("--json", action="store_true", help="print the result as JSON")
    playing.add_arguments(parser, "env", "deterministic", "num_envs", "no_graphics", "time_scale")


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.evaluation.comparison import evaluate
    from tiltyard.metrics import console

    paths = [path for path in (arguments.model, arguments.against) if path]
    with console.messages(sys.stderr), redirect_stdout(sys.stderr):  # a game may print
        results = evaluate(paths, playing.options(arguments))
    if arguments.json:
        print(json.dumps(results, indent=2))
    else:
        _print(results)


def _print(results: Mapping[str, Any]) -> None:
    from tiltyard.evaluation.episodes import Estimate
    from tiltyard.metrics.game_stats import Breakdown

    print(results["model"])
    for name, each in results["behaviors"].items():
        returns = Estimate(each["mean_return"], interval=each["confidence_interval"])
        print(
            f"  {name}: mean_return {returns} over {each['episodes']} episodes of "
            f"{each['mean_length']:.1f} decisions"
        )
        for label, text in Breakdown(each["reward_terms"], each["statistics"]).lines().items():
            print(f"    {label}: {text}")
    if "against" in results:
        _print(results["against"])
        difference = results["difference"]
        mean, interval = difference["mean"], difference["confidence_interval"]
        leader = "first"
        if mean < 0:
            leader = "second"
            mean = -mean
            interval = interval and (-interval[1], -interval[0])
        print(f"The {leader} leads by {Estimate(mean, interval=interval)}.")
    if "wins" in results:
        print("Its agents won {wins}, drew {draws} and lost {losses}.".format_map(results))
