"""The steps that `auto` and POCA need for `escape`, in which one of a group must die.

python benchmarks/groups.py --keep runs
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import median

import yaml
from score_games import Model, score
from step_runs import add_options, figure, first_good

import tiltyard
from tiltyard.config.section import merge
from tiltyard.games import CONFIGS

STEPS, CHECKPOINTS = {"auto": 50_000, "poca": 400_000}, 20


def run(trainer: str, seed: int, keep: Path) -> dict:
    """POCA has the game's own tuned settings."""
    record = keep / f"escape-{trainer}-{seed}.json"
    if not record.exists():
        steps = STEPS[trainer]
        saves = {"checkpoint_interval": steps // CHECKPOINTS, "keep_checkpoints": -1}
        config = yaml.safe_load(CONFIGS["escape"].read_text()) if trainer == "poca" else {}
        config = merge(
            config, {"behaviors": {"Escape": {"trainer_type": trainer, "max_steps": steps} | saves}}
        )
        with tempfile.TemporaryDirectory() as folder:
            started = time.process_time()
            result = tiltyard.train(config, env="escape", seed=seed, results_dir=folder)
            seconds = time.process_time() - started
            models = {int(p.stem.split("-")[1]): p for p in result.folder.glob("Escape/*.onnx")}
            curve = [[step, score("escape", Model(models[step]))] for step in sorted(models)]
        keep.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps({"seconds": seconds, "curve": curve}))
    return json.loads(record.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser, list(STEPS))
    args = parser.parse_args()
    rows = ["| Trainer | Steps to 0.6 | Last score | CPU seconds of the run |", "|---|---|---|---|"]
    for trainer in args.tasks:
        runs = [run(trainer, seed + 11, args.keep) for seed in range(args.seeds)]
        steps = "; ".join(figure(first_good("escape", [each])) for each in runs)
        last = "; ".join(figure(each["curve"][-1][1]) for each in runs)
        rows.append(f"| {trainer} | {steps} | {last} | {median(r['seconds'] for r in runs):.0f} |")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
