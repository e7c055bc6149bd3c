"""Self-play by `auto` and by PPO, with the same number of steps of all sides together.

python benchmarks/duels.py --shared ../shared --keep runs
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import kuhn
from step_runs import add_options

import tiltyard

DUELS = {  # the game, its copies, and the steps of both sides
    "tictactoe": ("pettingzoo:pettingzoo.classic.tictactoe_v3", 8, 50_000),
    "connect_four": ("pettingzoo:pettingzoo.classic.connect_four_v3", 8, 200_000),
    "kuhn": ("kuhn:make", 1, 100_000),
    "pong": ("pong:make", 1, 100_000),
}
PPO = {"batch_size": 256, "buffer_size": 4096, "learning_rate_schedule": "constant"}


def judged(duel: str, model: Path, shared: Path) -> dict[str, float]:
    if duel == "kuhn":
        return {"exploitability": round(kuhn.exploitability(kuhn.betting(model)), 3)}
    if duel == "pong":
        match = tiltyard.evaluate(model, "pong:make", against="heuristic", episodes=200, seed=1)
        return {"wins against the heuristic": match["wins"]}
    line = [sys.executable, shared / "games/play_boards.py", model, duel]
    tallies = json.loads(subprocess.check_output(line))
    against_searcher = {"wins against the searcher": tallies["searcher"][0]}
    if duel == "tictactoe":
        against_searcher = {"losses to a perfect player": tallies["searcher"][2]}
    return against_searcher | {"losses to a random player": tallies["random"][2]}


def run(duel: str, trainer: str, seed: int, keep: Path, shared: Path) -> dict[str, float]:
    record = keep / f"{duel}-{trainer}-{seed}.json"
    if not record.exists():
        env, copies, steps = DUELS[duel]
        settings = {"trainer_type": trainer, "self_play": {}, "max_steps": steps}
        if trainer == "ppo":  # which counts the steps of one side
            settings |= {"max_steps": steps // 2, "hyperparameters": PPO}
            settings["self_play"] = {"save_steps": steps // 50}
        with tempfile.TemporaryDirectory() as folder:
            started = time.process_time()
            flags = {"env": env, "num_envs": copies, "seed": seed, "results_dir": folder}
            result = tiltyard.train({"default_settings": settings}, **flags)
            seconds = {"CPU seconds": round(time.process_time() - started)}
            scores = judged(duel, result.model, shared)
        keep.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(scores | seconds))
    return json.loads(record.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser, list(DUELS))
    parser.add_argument("--shared", type=Path, required=True, help="has games/play_boards.py")
    args = parser.parse_args()
    rows = ["| Game | Measure | `auto` | PPO |", "|---|---|---|---|"]
    for duel in args.tasks:
        by_trainer = [
            [run(duel, trainer, seed + 11, args.keep, args.shared) for seed in range(args.seeds)]
            for trainer in ("auto", "ppo")
        ]
        for measure in by_trainer[0][0]:
            columns = [[each[measure] for each in runs] for runs in by_trainer]
            cells = " | ".join(f"{median(x):g} ({min(x):g} to {max(x):g})" for x in columns)
            rows.append(f"| {duel} | {measure} | {cells} |")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
