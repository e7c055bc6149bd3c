"""`tiltyard eval`."""

import argparse
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from tiltyard.cli import playing

SUMMARY = "measure the mean return of a model, or play two against each other"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help=playing.MODEL)
    add("--against", type=Path, metavar="MODEL", help="the other teams' model, or one to compare")
    add("--episodes", type=playing.positive, default=100, metavar="N", help="of each model (100)")
    add(
        "--max-episode-steps",
        type=playing.positive,
        metavar="N",
        help="decisions after which an episode counts as it stands (10000)",
    )
    add("--json", action="store_true", help="print one JSON object")
    playing.add_arguments(parser, ["env", "deterministic", "num_envs", "no_graphics", "time_scale"])


def execute(arguments: argparse.Namespace) -> None:
    from tiltyard.evaluation.comparison import evaluate
    from tiltyard.metrics import console

    with console.messages(sys.stderr), redirect_stdout(sys.stderr):  # a game may print
        options = playing.options(arguments)
        assert options.evaluation
        paths = [arguments.model, *filter(None, [arguments.against])]
        findings = evaluate(paths, options, options.evaluation)
    print(json.dumps(findings, indent=2) if arguments.json else "\n".join(_lines(findings)))


def _lines(findings: Mapping[str, Any]) -> Iterator[str]:
    from tiltyard.evaluation.episodes import Estimate

    for side in filter(None, [findings, findings.get("against")]):
        yield side["model"]
        for name, each in side["behaviors"].items():
            returns = Estimate(each["mean_return"], None, each["confidence_interval"])
            yield (
                f"  {name}: mean_return {returns} over {each['episodes']} episodes of "
                f"{each['mean_length']:.1f} decisions"
            )
    if difference := findings.get("difference"):
        lead = Estimate(difference["mean"], None, difference["confidence_interval"])
        yield f"The first leads by {lead}."
    if "wins" in findings:
        yield "Its agents won {wins}, drew {draws} and lost {losses}.".format_map(findings)
