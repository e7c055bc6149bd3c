"""What `auto` loses without each of its parts, early in a run.

    python benchmarks/ablations.py --keep runs

It needs the packages mujoco and imageio.
"""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np
from step_runs import add_options, figure, run

from tiltyard.learn.algorithms.auto import algorithm
from tiltyard.nets import normed

STEPS = {"ball": 2400, "CartPole-v1": 5000, "HalfCheetah-v5": 12_000}
SCORED = (10, 20, 30, 40)
VARIANTS = {
    "As it is": {},
    "No layer norm": {"layer_norm": False},
    "Returns of one step": {"hyperparameters": {"n_steps": 1}},
    "An update every 4 steps": {"hyperparameters": {"steps_per_update": 4}},
    "Inputs not normalised": {"network_settings": {"normalize": False}},
    "The lesser critic": {"recipe": {"pessimism": 1.0}},
    "No weight decay": {"recipe": {"weight_decay": 0.0}},
    "No εz-greedy": {"recipe": {"ez_greedy": 0.0}},
}


@contextmanager
def varied(variant: dict) -> Iterator[dict]:
    """Changes what is not a setting, and gives the rest."""
    settings = dict(variant)
    recipe = algorithm.RECIPE._replace(**settings.pop("recipe", {}))
    with ExitStack() as stack:
        stack.enter_context(patch.object(algorithm, "RECIPE", recipe))
        if not settings.pop("layer_norm", True):
            stack.enter_context(
                patch.multiple(normed, layer_norm=lambda x: x, layer_norm_onnx=lambda _, x: x)
            )
            jax.clear_caches()  # which know nothing of patches
            stack.callback(jax.clear_caches)
        yield settings


def mean_score(name: str, task: str, seed: int, keep: Path) -> float:
    with varied(VARIANTS[name]) as settings:
        record = keep / "ablations" / task / f"{name}-{seed}.json"
        curve = run(task, "auto", seed, settings | {"max_steps": STEPS[task]}, record, SCORED)
    return float(np.mean([points for _, points in curve["curve"]]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser, list(STEPS))
    args = parser.parse_args()
    rows = [["", *(f"`{task}`, {STEPS[task]:,} steps" for task in args.tasks)]]
    rows.append(["---"] * len(rows[0]))
    for name in VARIANTS:
        rows.append([name])
        for task in args.tasks:
            scores = [mean_score(name, task, seed + 1, args.keep) for seed in range(args.seeds)]
            mean, least, most = (figure(measure(scores)) for measure in (np.mean, min, max))
            rows[-1].append(f"{mean} ({least} to {most})")
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    main()
