"""Learning curves of Tiltyard and mlagents 1.1.0 on the built-in games, through `tiltyard host`.

    python benchmarks/curves.py --shared ../shared --peer .peer --output curves.png

Both get the same files from benchmarks/curves, named FEATURE-GAME.yaml. Each exports ten models on
the way, and one scorer plays them all. Linux only, as probe.py is; the picture needs matplotlib.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import yaml
from probe import ISOLATED, absolute, add_folders
from score_games import Model, record, score

from tiltyard.games import GAMES

TILTYARD = Path(sys.executable).with_name("tiltyard")
CONFIGS = {path.stem: path for path in sorted(Path(__file__).with_name("curves").glob("*.yaml"))}
POINTS, DEMO_STEPS = 10, 2000


def train(command: list[str], task: str, seed: int, folder: Path) -> None:
    if (folder / "finished").exists():
        return
    game, text = task.partition("-")[2], CONFIGS[task].read_text()
    config = yaml.safe_load(text)
    for behavior in config["behaviors"].values():
        every = behavior["max_steps"] // POINTS
        behavior |= {"checkpoint_interval": every, "summary_freq": every, "keep_checkpoints": 99}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    if "demo_path" in text and not (folder / "Demonstrations").exists():
        record(game, folder / "Demonstrations", DEMO_STEPS)
    line = [*ISOLATED, *command, "config.yaml", f"--seed={seed}", "--force", f"--env={TILTYARD}"]
    with (folder / "output.txt").open("w") as output:
        subprocess.run(
            [*line, "--env-args", "host", game],
            cwd=folder,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            stdout=output,
            stderr=output,
            check=True,
        )
    (folder / "finished").touch()


def curve(task: str, folder: Path) -> np.ndarray:
    """Rows of (step, score)."""
    scores = folder / "scores.json"
    if not scores.exists():
        models = {int(p.stem.rpartition("-")[2]): p for p in folder.glob("results/*/*/*-*.onnx")}
        game = task.partition("-")[2]
        points = [(step, score(game, Model(models[step]))) for step in sorted(models)]
        scores.write_text(json.dumps(points))
    return np.array(json.loads(scores.read_text()))


def draw(curves: dict[str, dict[str, list[np.ndarray]]], output: Path) -> None:
    from matplotlib import pyplot as plt

    rows = -(-len(curves) // 3)
    figure, panels = plt.subplots(rows, 3, figsize=(12, 3.2 * rows), layout="constrained")
    for panel, (task, by_trainer) in zip(panels.flat, curves.items(), strict=False):
        for colour, (trainer, runs) in zip(["C0", "C1"], by_trainer.items(), strict=False):
            for i, run in enumerate(runs):
                label = None if i else trainer
                panel.plot(run[:, 0] / 1000, run[:, 1], color=colour, marker=".", label=label)
        panel.axhline(GAMES[task.partition("-")[2]].solved, color="grey", linestyle=":")
        panel.set(title=task, xlabel="thousand steps", ylabel="score")
    panels.flat[0].legend()
    figure.savefig(output, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_folders(parser)
    parser.add_argument("--tasks", nargs="+", choices=CONFIGS, default=list(CONFIGS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2, help="runs at once: nothing here is timed")
    parser.add_argument(
        "--keep", type=absolute, help="a folder for the runs; finished ones are reused"
    )
    parser.add_argument("--output", type=Path, help="the picture")
    args = parser.parse_args()
    subprocess.run([args.shared / "tools/install-peer", args.peer], check=True)
    trainers = {
        "Tiltyard": [str(TILTYARD), "train"],
        "mlagents": [str(args.peer / "bin/mlagents-learn")],
    }
    seeds = range(1, args.seeds + 1)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        runs = list(product(args.tasks, trainers, seeds))
        folders = {run: Path(args.keep or scratch, *map(str, run)) for run in runs}
        list(pool.map(lambda r: train(trainers[r[1]], r[0], r[2], folders[r]), runs))
        curves = {
            task: {name: [curve(task, folders[task, name, s]) for s in seeds] for name in trainers}
            for task in args.tasks
        }

    print("| Task | Mean over the run: Tiltyard | mlagents | At the end: Tiltyard | mlagents |")
    print("|---|---|---|---|---|")
    for task, by_trainer in curves.items():
        cells = []
        for measure in (lambda run: np.mean(run[:POINTS, 1]), lambda run: run[-1, 1]):
            for results in by_trainer.values():
                values = list(map(measure, results))
                cells.append(f"{np.mean(values):.3g} ({min(values):.3g} to {max(values):.3g})")
        print(f"| `{task}` | {' | '.join(cells)} |")
    if args.output:
        draw(curves, args.output)


if __name__ == "__main__":
    main()
