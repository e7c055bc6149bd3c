"""`auto` against PPO with ten times the steps, on games with discrete actions.

    python benchmarks/public_games.py --shared ../shared --keep runs

It needs the packages minatar, minigrid and flappy-bird-gymnasium.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from score_games import Model, score
from step_runs import add_options, figure, score_gym

import tiltyard
from tiltyard.config.section import merge
from tiltyard.core.user_code import load

GAMES = {
    "Dungeon": "dungeon:make",
    **{name: f"gym:outside_games:{name}-v0" for name in ("Flappy", "Invaders", "Lake", "DoorKey")},
    **{
        name: f"gym:unseen_games:{name}-v0"
        for name in ("Breakout", "Asterix", "Unlock", "LavaGap", "Swing")
    },
    **{name: f"gym:camera_games:{name}-v0" for name in ("Filmed", "Reach")},
}
EPISODES = {"Dungeon": 200, "Lake": 200, "Filmed": 100, "Reach": 100}  # and otherwise 30
PPO = {
    "time_horizon": 64,
    "hyperparameters": {"batch_size": 128, "buffer_size": 2048, "beta": 0.01},
}


def run(game: str, trainer: str, seed: int, changes: dict, record: Path) -> dict:
    """The CPU seconds of training and the last model's scores, kept in `record`."""
    if record.exists():
        return json.loads(record.read_text())
    env = GAMES[game]
    is_gym = env.startswith("gym:")
    behavior = {"trainer_type": trainer, "max_steps": 30_000 if is_gym else 50_000}
    if trainer == "ppo":
        behavior["max_steps"] *= 10
        behavior |= PPO if is_gym else {}
    config = {"default_settings": merge(behavior, changes)}
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        trained = tiltyard.train(
            config, env=env, num_envs=8 if is_gym else 1, seed=seed, results_dir=folder
        )
        result = {"seconds": time.process_time() - start}
        (last,) = trained.behaviors.values()
        episodes = EPISODES.get(game, 30)
        for actions in ("sampled", "deterministic"):
            model = Model(last.model, deterministic=actions == "deterministic")
            if is_gym:
                result[actions] = score_gym(env.removeprefix("gym:"), model, episodes)
            else:
                result[actions] = score(load(env), model, episodes)
    record.parent.mkdir(parents=True, exist_ok=True)
    record.write_text(json.dumps(result))
    return result


def add_shared(parser: argparse.ArgumentParser) -> None:
    """`--shared` puts its games on the path."""
    parser.add_argument(
        "--shared", required=True, type=lambda text: sys.path.append(str(Path(text, "games")))
    )


def spread(runs: list[dict], key: str) -> str:
    values = [each[key] for each in runs]
    extremes = f" ({figure(min(values))} to {figure(max(values))})" if len(runs) > 1 else ""
    return figure(median(values)) + extremes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser, list(GAMES))
    add_shared(parser)
    args = parser.parse_args()
    print("| Game | `auto` | Deterministic | PPO | CPU seconds | Ratio |\n" + "|---" * 6 + "|")
    for game in args.tasks:
        ours = [
            run(game, "auto", seed, {}, args.keep / game / f"auto-{seed}.json")
            for seed in range(1, args.seeds + 1)
        ]
        ppo = run(game, "ppo", 1, {}, args.keep / game / "ppo-1.json")
        seconds = median(each["seconds"] for each in ours)
        cells = [game, spread(ours, "sampled"), spread(ours, "deterministic")]
        cells += [figure(ppo["sampled"]), f"{seconds:.0f} / {ppo['seconds']:.0f}"]
        print("|", " | ".join(cells), f"| {seconds / ppo['seconds']:.2f} |")


if __name__ == "__main__":
    main()
