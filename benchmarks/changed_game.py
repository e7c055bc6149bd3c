"""How much skill `--initialize-from` keeps, and how soon it gains more, on the changed dungeon.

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

GAMES = ["make", "make_obs", "make_dash", "make_harsh", "faster"]
FASTER = {"enemy_speed": 0.22}  # in place of 0.1
STEPS = {"auto": 30_000, "ppo": 300_000}  # of the source, and of a run from scratch
TENTHS, EPISODES = 4, 600  # the new run has so many tenths of those steps, each with a checkpoint


def env_of(game: str) -> tuple[str, dict]:
    return ("dungeon:make", FASTER) if game == "faster" else (f"dungeon:{game}", {})


def train(game: str, settings: dict, **flags: object) -> tiltyard.TrainResult:
    env, parameters = env_of(game)
    config = {"default_settings": settings, "environment_parameters": parameters}
    return tiltyard.train(config, env=env, **flags)


def scored(game: str, model: Path) -> float:
    env, parameters = env_of(game)
    return score(load(env), Model(model), EPISODES, parameters.items())


def from_scratch(game: str, trainer: str, seed: int, keep: Path) -> Path:
    """The folder of a new run. That of `make` is the source."""
    name = f"scratch-{game}-{trainer}-{seed}"
    if not (keep / name / "Hero.onnx").exists():
        settings = {"trainer_type": trainer, "max_steps": STEPS[trainer]}
        train(game, settings, results_dir=keep, run_id=name, seed=seed)
    return (keep / name).absolute()


def run(game: str, trainer: str, seed: int, keep: Path) -> dict:
    """The scores of the source, of a run from scratch, and of the new run's checkpoints."""
    record = keep / f"changed-{game}-{trainer}-{seed}.json"
    if not record.exists():
        source, tenth = from_scratch("make", trainer, seed, keep), STEPS[trainer] // 10
        settings = {"trainer_type": trainer, "max_steps": TENTHS * tenth}
        settings |= {"checkpoint_interval": tenth}
        with tempfile.TemporaryDirectory() as folder:
            flags = {"initialize_from": source, "results_dir": folder, "seed": seed + 100}
            result = train(game, settings, **flags)
            models = {int(p.stem.split("-")[1]): p for p in result.folder.glob("Hero/*.onnx")}
            curve = [scored(game, models[step]) for step in sorted(models)]
        fitting = "make" if game in ("make_obs", "make_dash") else game
        scores = {
            "source": scored(fitting, source / "Hero.onnx"),
            "scratch": scored(game, from_scratch(game, trainer, seed, keep) / "Hero.onnx"),
        }
        record.write_text(json.dumps(scores | {"curve": curve}))
    return json.loads(record.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser, GAMES)
    add_shared(parser)
    parser.add_argument("--trainer", choices=STEPS, default="auto")
    args = parser.parse_args()
    rows = ["| Game | Source | From scratch | After a fifth | Last | Lowest / source |"]
    rows.append("|---" * 6 + "|")
    for game in args.tasks:
        runs = [run(game, args.trainer, seed + 1, args.keep) for seed in range(args.seeds)]
        shares = "; ".join(f"{min(each['curve']) / each['source']:.0%}" for each in runs)
        columns = [
            [each["source"] for each in runs],
            [each["scratch"] for each in runs],
            [each["curve"][1] for each in runs],
            [each["curve"][-1] for each in runs],
        ]
        cells = " | ".join(figure(median(column)) for column in columns)
        rows.append(f"| `{game}` | {cells} | {shares} |")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
