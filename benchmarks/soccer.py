"""`soccer` by self-play alone, with no shaped reward, and then against its script.

python benchmarks/soccer.py --keep runs
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import median

from step_runs import add_options

import tiltyard

STEPS, CHECKPOINTS, GAMES = 3_000_000, 6, 400
POCA = {"batch_size": 2048, "buffer_size": 20_480, "learning_rate_schedule": "constant"}


def run(trainer: str, seed: int, keep: Path) -> dict:
    """The wins, draws and losses of each checkpoint, and of the model to ship."""
    record = keep / f"soccer-{trainer}-{seed}.json"
    if not record.exists():
        settings = {"trainer_type": trainer, "self_play": {}, "max_steps": STEPS}
        if trainer == "poca":  # which counts the steps of one side
            settings |= {"max_steps": STEPS // 2, "hyperparameters": POCA, "time_horizon": 1000}
            settings["self_play"] = {"save_steps": 50_000, "team_change": 200_000}
        settings |= {"checkpoint_interval": settings["max_steps"] // CHECKPOINTS}
        config = {"default_settings": settings | {"keep_checkpoints": -1}}
        with tempfile.TemporaryDirectory() as folder:
            started = time.process_time()
            result = tiltyard.train(config, env="soccer", seed=seed, results_dir=folder)
            seconds = time.process_time() - started
            models = {int(p.stem.split("-")[1]): p for p in result.folder.glob("Soccer/*.onnx")}
            curve = [[step, *against_the_script(models[step])] for step in sorted(models)]
            best = against_the_script(result.behaviors["Soccer"].best_model)
        keep.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps({"seconds": seconds, "curve": curve, "best": best}))
    return json.loads(record.read_text())


def against_the_script(model: Path) -> list[float]:
    match = tiltyard.evaluate(model, "soccer", against="heuristic", episodes=GAMES, seed=1)
    return [round(100 * match[each] / GAMES) for each in ("wins", "draws", "losses")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser, ["auto", "poca"])
    args = parser.parse_args()
    rows = ["| Trainer | Wins / draws / losses, % | CPU seconds |", "|---|---|---|"]
    for trainer in args.tasks:
        runs = [run(trainer, seed + 11, args.keep) for seed in range(args.seeds)]
        results = "; ".join(" / ".join(map(str, each["best"])) for each in runs)
        rows.append(f"| {trainer} | {results} | {median(r['seconds'] for r in runs):.0f} |")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
