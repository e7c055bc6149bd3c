"""When `auto` ends by itself, and how good the model is that it names.

python benchmarks/ending.py --shared ../shared --keep runs
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median

from public_games import add_shared
from step_runs import add_options, figure

import tiltyard
from tiltyard.games import GAMES

BUILT_IN = ("ball", "echo", "line", "hallway", "maze", "sorter", "grid", "food")
SOLVED = {name: GAMES[name].solved for name in BUILT_IN} | {"dungeon:make": 1.3}
LONGEST = "30m"


def run(game: str, seed: int, keep: Path) -> dict:
    record = keep / f"ending-{game.replace(':', '-')}-{seed}.json"
    if not record.exists():
        with tempfile.TemporaryDirectory() as folder:
            flags = {"seed": seed, "stop_after": LONGEST}
            result = tiltyard.train(env=game, results_dir=folder, **flags)
            (behavior,) = result.behaviors.values()
            config = result.folder / "configuration.yaml"  # for the last lesson
            scored = tiltyard.evaluate(behavior.best_model, game, config=config, seed=seed + 100)
        facts = {"steps": behavior.steps, "verdict": behavior.verdict, "end": result.ended_by}
        keep.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(facts | {"score": scored["mean_return"]}))
    return json.loads(record.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser, list(SOLVED))
    add_shared(parser)
    args = parser.parse_args()
    rows = ["| Game | Solved at | Steps | Scores | Verdict `solved` |", "|---|---|---|---|---|"]
    for game in args.tasks:
        runs = [run(game, seed + 11, args.keep) for seed in range(args.seeds)]
        steps = [each["steps"] for each in runs]
        cut = "".join(" (cut short)" for each in runs if each["end"] != "plateau")
        scores = "; ".join(figure(each["score"]) for each in runs)
        solved = sum(each["verdict"] == "solved" for each in runs)
        spread = f"{median(steps):,.0f} ({min(steps):,} to {max(steps):,}){cut}"
        rows.append(
            f"| `{game}` | {SOLVED[game]} | {spread} | {scores} | {solved} of {len(runs)} |"
        )
    print("\n".join(rows))


if __name__ == "__main__":
    main()
