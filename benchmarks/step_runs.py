"""One run of steps.py: train a task, and score the models that were exported on the way."""

import argparse
import contextlib
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml
from score_games import Model, score

import tiltyard
from tiltyard.config.section import merge
from tiltyard.envs.foreign.gym import GymGame
from tiltyard.games import CONFIGS, GAMES

TASKS = yaml.safe_load(Path(__file__).with_name("steps.yaml").read_text())["tasks"]
CHECKPOINTS = 40
SCORED = (1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 17, 20, 24, 28, 34, 40)  # of those
GYM_EPISODES, GAME_EPISODES, PPO_COPIES = 10, 100, 8


def goal(task: str) -> float:
    return GAMES[task].solved if task in GAMES else TASKS[task]["score"]


def first_good(task: str, runs: list[dict]) -> float:
    """The median of the steps at which each run first reached the goal, or infinity."""
    good = [[step for step, points in each["curve"] if points >= goal(task)] for each in runs]
    return float(np.median([min(steps, default=np.inf) for steps in good]))


def figure(value: float) -> str:
    if value == np.inf:
        return "never"
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.2f}" if abs(value) < 2 else f"{value:.1f}"


def add_options(parser: argparse.ArgumentParser, tasks: list[str]) -> None:
    parser.add_argument("--keep", type=Path, required=True, help="a folder; its runs are reused")
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--seeds", type=int, default=3)


def score_gym(env_id: str, policy: Model, episodes: int = GYM_EPISODES) -> float:
    """The mean return of the first episode of each copy."""
    returns, playing = np.zeros(episodes), np.ones(episodes, bool)
    with contextlib.closing(GymGame.registered(env_id, episodes, seed=1000)) as game:
        report = game.reset()
        while playing.any():
            ((key, steps),) = report.decisions.items()
            report = game.step({key: policy(key, report.specs[key], steps, None)})
            if ended := report.terminals.get(key):
                returns[ended.agent] += ended.reward * playing[ended.agent]
                playing[ended.agent] = False
                policy.forget(key, ended)
            returns += report.decisions[key].reward * playing
    return float(returns.mean())


def configuration(task: str, trainer: str, changes: dict) -> tuple[dict, dict]:
    """A file and flags. `auto` is reached as a user reaches it, by `--trainer`."""
    config = yaml.safe_load(CONFIGS[task].read_text()) if task in GAMES else {}
    behaviors = config.get("behaviors") or {None: config.get("default_settings", {})}
    ((name, behavior),) = behaviors.items()
    if trainer != "ppo":
        behavior = behavior | {"trainer_type": trainer, "hyperparameters": {}}
    if trainer == "auto":  # what says something of the task stays, but not the tuned gamma
        signals, network = behavior.get("reward_signals", {}), behavior.get("network_settings", {})
        behavior = {
            "trainer_type": trainer,
            "network_settings": {"memory": {}} if "memory" in network else {},
            "reward_signals": {
                name: {"strength": signal.get("strength", 1)} for name, signal in signals.items()
            },
        }
    behavior = merge(merge(behavior, TASKS[task][trainer]), changes)
    behavior["checkpoint_interval"] = behavior["max_steps"] // CHECKPOINTS
    behavior |= {"keep_checkpoints": -1, "summary_freq": behavior["max_steps"] // 10}
    config |= {"behaviors": {name: behavior}} if name else {"default_settings": behavior}
    copies = PPO_COPIES if trainer == "ppo" and task not in GAMES else 1
    return config, {"env": task if task in GAMES else f"gym:{task}", "num_envs": copies}


def run(
    task: str, trainer: str, seed: int, changes: dict, record: Path, scored: tuple = SCORED
) -> dict:
    """{"seconds": of CPU time in training, "curve": [[step, score], ...]}, kept in `record`."""
    if record.exists():
        return json.loads(record.read_text())
    config, flags = configuration(task, trainer, changes)
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        result = tiltyard.train(config, seed=seed, results_dir=folder, **flags)
        seconds = time.process_time() - start
        models = {int(p.stem.rpartition("-")[2]): p for p in result.folder.glob("*/*-*.onnx")}
        steps, curve = np.array(sorted(models)), []
        for step in sorted(
            {steps[abs(steps - steps[-1] * n / CHECKPOINTS).argmin()] for n in scored}
        ):
            model = Model(models[step])
            points = score(task, model, GAME_EPISODES) if task in GAMES else score_gym(task, model)
            curve.append([int(step), points])
    record.parent.mkdir(parents=True, exist_ok=True)
    record.write_text(json.dumps({"seconds": seconds, "curve": curve}))
    return {"seconds": seconds, "curve": curve}
