"""What `auto` loses without each of its parts.

    python benchmarks/ablations.py --shared ../shared --keep runs

It needs the packages mujoco, imageio, minatar and flappy-bird-gymnasium.
"""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np
import public_games
from step_runs import add_options, figure, first_good, run

from tiltyard.learn.algorithms.auto import algorithm
from tiltyard.nets import normed, vision

STEPS = {"ball": 2400, "HalfCheetah-v5": 12_000}
CAMERA_STEPS = 15_000
SCORED = (10, 20, 30, 40)
CONTINUOUS = {
    "As it is": {},
    "No layer norm": {"layer_norm": False},
    "Returns of one step": {"hyperparameters": {"n_steps": 1}},
    "An update every 4 steps": {"hyperparameters": {"steps_per_update": 4}},
    "Inputs not normalised": {"network_settings": {"normalize": False}},
    "The lesser critic": {"recipe": {"pessimism": 1.0}},
    "No weight decay": {"recipe": {"weight_decay": 0.0}},
    "No εz-greedy": {"recipe": {"ez_greedy": 0.0}},
}
DISCRETE = {
    "As it is": {},
    "No advantage learning": {"recipe": {"action_gap": 0.0}},
    "A trained actor": {"recipe": {"greedy": False}},
    "Every return has three steps": {"hyperparameters": {"n_steps": 3}},
    "No prediction": {"recipe": {"prediction": 0.0}},
}
JUMPING = {
    "As it is": {},
    "No L1 penalty": {"recipe": {"sparsity": 0.0}},
    "No prediction": {"recipe": {"prediction": 0.0}},
    "The whole horizon from the start": {"recipe": {"first_horizon": 1.0}},
}
EXPLORATION = {
    "As it is": {},
    "No bonus for new states": {"recipe": {"novelty": 0.0}},
    "No rehearsal": {"recipe": {"rehearsal": 0.0}},
}
CAMERA = {
    "As it is": {"max_steps": CAMERA_STEPS},
    "No keypoints": {"max_steps": CAMERA_STEPS, "keypoints": False},
}
TABLES = [
    (CONTINUOUS, list(STEPS)),
    (DISCRETE, ["Flappy"]),
    (JUMPING, ["Invaders"]),
    (EXPLORATION, ["maze"]),
    (CAMERA, ["grid", "Filmed", "Reach"]),
]


@contextmanager
def varied(variant: dict) -> Iterator[dict]:
    """Changes what is not a setting, and gives the rest."""
    settings = dict(variant)
    recipe = algorithm.RECIPE._replace(**settings.pop("recipe", {}))
    with ExitStack() as stack:
        stack.enter_context(patch.object(algorithm, "RECIPE", recipe))
        if not settings.pop("keypoints", True):
            stack.enter_context(patch.object(vision, "Keypoints", lambda *_: None))
        if not settings.pop("layer_norm", True):
            stack.enter_context(
                patch.multiple(normed, layer_norm=lambda x: x, layer_norm_onnx=lambda _, x: x)
            )
            jax.clear_caches()  # which know nothing of patches
            stack.callback(jax.clear_caches)
        yield settings


def score(name: str, variant: dict, task: str, seed: int, keep: Path) -> float:
    """The last model's. But of `maze` the steps to solve it, and of `STEPS` the mean of four."""
    record = keep / "ablations" / task / f"{name}-{seed}.json"
    with varied(variant) as settings:
        if task in public_games.GAMES:
            return public_games.run(task, "auto", seed, settings, record)["sampled"]
        if task not in STEPS:
            result = run(task, "auto", seed, settings, record)
            return first_good(task, [result]) if task == "maze" else result["curve"][-1][1]
        curve = run(task, "auto", seed, settings | {"max_steps": STEPS[task]}, record, SCORED)
    return float(np.mean([points for _, points in curve["curve"]]))


def table(variants: dict, tasks: list[str], seeds: int, keep: Path) -> str:
    rows = [["", *tasks], ["---"] * (1 + len(tasks))]
    for name, variant in variants.items():
        rows.append([name])
        for task in tasks:
            scores = [score(name, variant, task, seed + 1, keep) for seed in range(seeds)]
            average = np.mean if task in STEPS else np.median
            middle, least, most = (figure(measure(scores)) for measure in (average, min, max))
            rows[-1].append(f"{middle} ({least} to {most})")
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser, [task for _, tasks in TABLES for task in tasks])
    public_games.add_shared(parser)
    args = parser.parse_args()
    for variants, tasks in TABLES:
        if wanted := [task for task in tasks if task in args.tasks]:
            print(table(variants, wanted, args.seeds, args.keep), end="\n\n")


if __name__ == "__main__":
    main()
