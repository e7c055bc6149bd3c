"""How much skill `--initialize-from` keeps, on the dungeon and its changed forms.

python benchmarks/changed_game.py --shared ../shared --keep runs
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median

from public_games import add_shared
from score_games import Model, score
from step_runs import add_options, figure

import tiltyard
from tiltyard.core.user_code import load

GAMES = ["make", "make_obs", "make_dash", "make_harsh"]
STEPS = {"auto": (30_000, 16_000), "ppo": (300_000, 100_000)}  # of the source, and afterwards
CHECKPOINTS, EPISODES = 4, 200


def scored(game: str, model: Path) -> float:
    return score(load(f"dungeon:{game}"), Model(model), EPISODES, ())


def source(trainer: str, seed: int, keep: Path) -> Path:
    """The folder of a run on the unchanged game."""
    name = f"source-{trainer}-{seed}"
    if not (keep / name / "Hero.onnx").exists():
        flags = {"trainer": trainer, "max_steps": STEPS[trainer][0], "seed": seed}
        tiltyard.train(env="dungeon:make", results_dir=keep, run_id=name, **flags)
    return (keep / name).absolute()


def run(game: str, trainer: str, seed: int, keep: Path) -> dict:
    """The source's score in its own game, and those of the checkpoints that follow."""
    record = keep / f"{game}-{trainer}-{seed}.json"
    if not record.exists():
        start, steps = source(trainer, seed, keep), STEPS[trainer][1]
        settings = {"trainer_type": trainer, "max_steps": steps}
        settings |= {"checkpoint_interval": steps // CHECKPOINTS}
        with tempfile.TemporaryDirectory() as folder:
            flags = {"initialize_from": start, "results_dir": folder, "seed": seed + 100}
            result = tiltyard.train({"default_settings": settings}, env=f"dungeon:{game}", **flags)
            models = {int(p.stem.split("-")[1]): p for p in result.folder.glob("Hero/*.onnx")}
            curve = [scored(game, models[step]) for step in sorted(models)]
        before = scored("make_harsh" if game == "make_harsh" else "make", start / "Hero.onnx")
        record.write_text(json.dumps({"source": before, "curve": curve}))
    return json.loads(record.read_text())


def from_scratch(game: str, trainer: str, seed: int, keep: Path) -> float:
    """The score of a new run on the changed game, with as many steps as the source had."""
    if game == "make":
        return run(game, trainer, seed, keep)["source"]
    record = keep / f"scratch-{game}-{trainer}-{seed}.json"
    if not record.exists():
        flags = {"trainer": trainer, "max_steps": STEPS[trainer][0], "seed": seed}
        with tempfile.TemporaryDirectory() as folder:
            result = tiltyard.train(env=f"dungeon:{game}", results_dir=folder, **flags)
            record.write_text(json.dumps(scored(game, result.model)))
    return json.loads(record.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser, GAMES)
    add_shared(parser)
    parser.add_argument("--trainer", choices=STEPS, default="auto")
    args = parser.parse_args()
    rows = ["| Game | Source | From scratch | First checkpoint | Last | Lowest / source |"]
    rows.append("|---" * 6 + "|")
    for game in args.tasks:
        runs = [run(game, args.trainer, seed + 1, args.keep) for seed in range(args.seeds)]
        shares = "; ".join(f"{min(each['curve']) / each['source']:.0%}" for each in runs)
        columns = [
            [each["source"] for each in runs],
            [from_scratch(game, args.trainer, seed + 1, args.keep) for seed in range(args.seeds)],
            [each["curve"][0] for each in runs],
            [each["curve"][-1] for each in runs],
        ]
        cells = " | ".join(figure(median(column)) for column in columns)
        rows.append(f"| `{game}` | {cells} | {shares} |")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
