"""How many steps `auto`, PPO and SAC need on the tasks of steps.yaml.

    python benchmarks/steps.py --keep runs --output steps.png

It needs the packages box2d, mujoco and imageio, and for the picture matplotlib.
"""

import argparse
from pathlib import Path
from statistics import median

import numpy as np
from step_runs import TASKS, add_options, figure, first_good, goal, run

TRAINERS = {"auto": "`auto`", "ppo": "PPO", "sac": "SAC"}
Runs = dict[str, list[dict]]  # of one task, by trainer


def seeds(task: str, trainer: str, count: int) -> range:
    most = count if trainer == "auto" else TASKS[task].get("baseline_seeds", count)
    return range(1, min(count, most) + 1)


def ratio(task: str, runs: Runs, other: str) -> tuple[float, str]:
    """Another trainer's steps over ours. If it never got there, its budget is a lower bound."""
    ours, theirs = (first_good(task, runs[trainer]) for trainer in ("auto", other))
    times = min(theirs, TASKS[task][other]["max_steps"]) / ours
    return times, "over " * bool(times and theirs == np.inf) + figure(times)


def print_tables(results: dict[str, Runs]) -> None:
    print(
        "| Task | Score | `auto` | PPO | SAC | PPO / `auto` | SAC / `auto` |\n" + "|---" * 7 + "|"
    )
    for task, runs in results.items():
        steps = [figure(first_good(task, runs[trainer])) for trainer in TRAINERS]
        ratios = [ratio(task, runs, other)[1] for other in ("ppo", "sac")]
        print(f"| `{task}` | {goal(task):g} |", " | ".join(steps + ratios), "|")
    medians = [
        median(ratio(*each, other)[0] for each in results.items()) for other in ("ppo", "sac")
    ]
    print("| Median | | | | |", " | ".join(map(figure, medians)), "|\n")

    print("| Task |", " | ".join(f"{name} | Steps | s" for name in TRAINERS.values()), "|")
    print("|---" * 10 + "|")
    for task, runs in results.items():
        cells = []
        for trainer in TRAINERS:
            ends = [each["curve"][-1][1] for each in runs[trainer]]
            spread = f" ({figure(min(ends))} to {figure(max(ends))})"
            cells += [
                figure(median(ends)) + spread * (len(ends) > 1),
                f"{TASKS[task][trainer]['max_steps'] // 1000}k",
                f"{median(each['seconds'] for each in runs[trainer]):.0f}",
            ]
        print(f"| `{task}` |", " | ".join(cells), "|")


def draw(results: dict[str, Runs], output: Path) -> None:
    from matplotlib import pyplot as plt

    rows = -(-len(results) // 4)
    picture, panels = plt.subplots(rows, 4, figsize=(14, 2.9 * rows), layout="constrained")
    for panel, (task, runs) in zip(panels.flat, results.items(), strict=False):
        for colour, (trainer, name) in enumerate(TRAINERS.items()):
            for i, each in enumerate(runs[trainer]):
                label = None if i else name.strip("`")
                panel.semilogx(*np.transpose(each["curve"]), color=f"C{colour}", label=label)
        panel.axhline(goal(task), color="grey", linestyle=":")
        panel.set(title=task, xlabel="steps", ylabel="score")
    for panel in panels.flat[len(results) :]:
        panel.axis("off")
    picture.legend(*panels.flat[0].get_legend_handles_labels(), loc="lower right", fontsize=14)
    picture.savefig(output, dpi=75)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser, list(TASKS))
    parser.add_argument("--output", type=Path, help="the picture")
    args = parser.parse_args()
    results = {
        task: {
            trainer: [
                run(task, trainer, seed, {}, args.keep / task / f"{trainer}-{seed}.json")
                for seed in seeds(task, trainer, args.seeds)
            ]
            for trainer in TRAINERS
        }
        for task in args.tasks
    }
    print_tables(results)
    if args.output:
        draw(results, args.output)


if __name__ == "__main__":
    main()
