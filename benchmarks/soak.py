"""Memory over a long run, and the cost of ten times the agents or the demonstration.

    python benchmarks/soak.py --steps 20000000

This file is also the game: agents in groups of four, whose episodes last four steps on average, and
who have a new id in each.
"""

import argparse
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import yaml

from mlagents_envs import base_env as api
from tiltyard import demos

AGENTS, KEY = 256, "Mayfly?team=0"
PLAYER = Path(sysconfig.get_path("scripts"), "tiltyard")
NETWORK = {"normalize": True, "hidden_units": 16, "num_layers": 1}
LARGE_BATCHES = {"batch_size": 2048, "buffer_size": 16384, "num_epoch": 1}
SOAKED = {
    "PPO with memory": {
        "hyperparameters": LARGE_BATCHES,
        "network_settings": NETWORK | {"memory": {"sequence_length": 4, "memory_size": 8}},
    },
    "POCA": {"trainer_type": "poca", "hyperparameters": LARGE_BATCHES},
    "auto": {
        "trainer_type": "auto",
        "hyperparameters": {"steps_per_update": 2000, "buffer_size": 200_000, "critic_units": 32},
    },
}


class Mayflies(api.BaseEnv):
    def __init__(self, grouped: bool) -> None:
        self.rng, self.ids, self.grouped = np.random.default_rng(0), np.arange(AGENTS), grouped
        self.ended, self.reward = self.ids[:0], np.zeros(AGENTS, np.float32)
        self.cue = np.zeros((AGENTS, 4), np.float32)

    @property
    def behavior_specs(self):
        kinds = (api.DimensionProperty.NONE,), api.ObservationType.DEFAULT
        sensor = api.ObservationSpec((4,), *kinds, "cue")
        return {KEY: api.BehaviorSpec([sensor], api.ActionSpec.create_continuous(1))}

    def set_actions(self, behavior_name, action):
        self.reward = action.continuous[:, 0] * self.cue[:, 0]

    def step(self):
        self.cue = self.rng.standard_normal((AGENTS, 4), np.float32)
        over = np.repeat(self.rng.random(AGENTS // 4) < 0.25, 4)
        self.ended, self.ids = self.ids[over], self.ids + AGENTS * over

    def get_steps(self, behavior_name):
        rows, zeros = self.ended % AGENTS, np.zeros(AGENTS, np.float32)
        groups = [(ids // 4 + 1) * self.grouped for ids in (self.ids, self.ended)]
        ending = [self.cue[rows]], self.reward[rows], zeros[rows] > 0, self.ended
        return (
            api.DecisionSteps([self.cue], self.reward, self.ids, None, groups[0], zeros),
            api.TerminalSteps(*ending, groups[1], zeros[rows]),
        )

    def reset(self):
        self.ended = self.ids[:0]

    def set_action_for_agent(self, behavior_name, agent_id, action):
        raise NotImplementedError

    def close(self):
        pass


def alone():
    return Mayflies(grouped=False)


def in_groups():
    return Mayflies(grouped=True)


def watch(folder: Path, settings: dict, *flags: object) -> tuple[list[float], float]:
    """The trainer's resident MB ten times a second, and its seconds of CPU, without a player's."""
    usual = {"network_settings": NETWORK, "summary_freq": 50_000}
    (folder / "c.yaml").write_text(yaml.safe_dump({"default_settings": usual | settings}))
    line = [sys.executable, "-m", "tiltyard", "train", "c.yaml", "--force", *map(str, flags)]
    sizes = []
    with psutil.Popen(line, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            sizes.append(process.memory_info().rss / 2**20)
            seconds = sum(process.cpu_times()[:2])
            time.sleep(0.1)
    if process.returncode:
        sys.exit(f"{line} failed")
    return sizes, seconds


def soak(folder: Path, steps: int, names: list[str]) -> None:
    print("| Trainer | Median MB in the second tenth | The fifth | The ninth |\n|---|---|---|---|")
    for name, settings in ((name, SOAKED[name]) for name in names):
        game = f"{Path(__file__).resolve()}:{'in_groups' if name == 'POCA' else 'alone'}"
        length = steps // 10 if name == "POCA" else steps  # which is far slower
        sizes, _ = watch(folder, settings | {"max_steps": length}, "--env", game)
        tenths = [np.median(part) for part in np.array_split(sizes, 10)]
        print(f"| {name} | " + " | ".join(f"{tenths[i]:.0f}" for i in (1, 4, 8)) + " |", flush=True)


def with_agents(folder: Path, count: int) -> tuple[list[float], float]:
    settings = {
        "max_steps": 20_000 + 100 * count,
        "time_horizon": 16,
        "hyperparameters": LARGE_BATCHES,
    }
    player = ["--env", PLAYER, "--base-port", 15305, "--env-args", "host", "ball"]
    return watch(folder, settings, "--num-areas", count, *player)


def with_records(folder: Path, count: int) -> tuple[list[float], float]:
    rng, done = np.random.default_rng(0), np.arange(count) % 50 == 49
    shown = {"observations": [rng.random((count, 8))], "continuous": rng.random((count, 2))}
    demos.write(folder / "ball.demo", demos.Demo(**shown, done=done))
    cloning = {"demo_path": "ball.demo"}
    return watch(folder, {"max_steps": 25_000, "behavioral_cloning": cloning}, "--env", "ball")


def scale(folder: Path) -> None:
    print("\n| Ten times the | CPU seconds | Peak MB |\n|---|---|---|")
    for title, run, few in [("agents", with_agents, 1000), ("records", with_records, 50_000)]:
        run(folder, few)  # so that the update is compiled
        runs = [run(folder, count) for count in (few, 10 * few)]
        figures = np.array([(seconds, max(sizes)) for sizes, seconds in runs])
        cells = [f"{a:.1f}, {b:.1f}" for a, b in figures.T]
        print(f"| {title}: {few:,}, {10 * few:,} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=20_000_000, help="0 leaves the soak out")
    parser.add_argument("--only", choices=SOAKED, help="soak this one, and leave the scaling out")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.steps:
            soak(Path(scratch), args.steps, [args.only] if args.only else list(SOAKED))
        if not args.only:
            scale(Path(scratch))
