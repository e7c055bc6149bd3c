"""Scenes of real sizes through `tiltyard host`: speed beside mlagents, and how long a game waits.

    python benchmarks/scenes.py --peer .peer [WORK ...]

It prints the two tables of docs/speed.md on real scenes. Linux only, as probe.py is.
"""

import argparse
import os
import shlex
import statistics
import sys
import tempfile
import timeit
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import yaml
from probe import TILTYARD, add_folders, watch
from real_scenes import SLOW_STEP_S

GAMES = Path(__file__).resolve().with_name("real_scenes.py")
STARTING_S = 2.0  # from the first step; a run is under way after it


class Scene(NamedTuple):
    title: str
    game: str
    agents: int
    settings: dict
    products: float = 0  # multiplications for one agent step: acting, values and three epochs
    behaviors: int = 1


def ppo(steps: int, batch: int, buffer: int, **network: object) -> dict:
    hyper = {"batch_size": batch, "buffer_size": buffer, "learning_rate_schedule": "constant"}
    return {
        "trainer_type": "ppo",
        "max_steps": steps,
        "time_horizon": 64,
        "hyperparameters": hyper,
        "network_settings": network,
        "reward_signals": {"extrinsic": {"gamma": 0.8}},
    }


def _products(first: int, *later: int) -> int:
    """From those of each layer. The first needs no gradient of its input."""
    forward = first + sum(later)
    return 2 * forward + 3 * 2 * (3 * forward - first)


BESIDE_MLAGENTS = {
    "camera": Scene(
        "9 agents, an 84x84x3 PNG camera",
        "camera",
        9,
        ppo(12_000, 128, 1280),
        _products(400 * 192 * 16, 81 * 256 * 32, 2592 * 128, 2 * 128**2),
    ),
    "walker": Scene(
        "10 agents, 243 observations, 39 actions, 3x512",
        "walker",
        10,
        ppo(64_000, 2048, 20_480, hidden_units=512, num_layers=3, normalize=True),
        _products(243 * 512, 2 * 512**2),
    ),
}
WITH_AUTO = {
    "slow_camera": Scene("The camera scene", "slow_camera", 9, {"max_steps": 12_000}),
    "ten": Scene(
        "Ten behaviors of different sizes", "ten_behaviors", 10, {"max_steps": 600}, behaviors=10
    ),
}


class Played(NamedTuple):
    speed: float  # agent steps a second, from the first step to the last
    later_speed: float  # in the last third of the steps
    reward: float  # of a step, in the last fifth of the run
    longest_s: float  # between two steps, or from the game's greeting to the first
    longest_later_s: float  # once under way


def play(trainer: list, scene: Scene, seed: int, cache: Path) -> Played:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "c.yaml").write_text(yaml.safe_dump({"default_settings": scene.settings}))
        host = [sys.executable, "-m", "tiltyard", "host", f"{GAMES}:{scene.game}"]
        script = f"""{shlex.join(map(str, [*trainer, "c.yaml", f"--seed={seed}"]))} &
            until ss -ltn | grep -q :5004; do kill -0 $! || exit 1; sleep 0.1; done
            sleep 2
            {shlex.join(host)} && wait $!"""
        watch(["sh", "-c", script], folder, XDG_CACHE_HOME=str(cache))
        return read_steps(folder, scene)


def read_steps(folder: Path, scene: Scene) -> Played:
    began, *lines = (folder / "steps.txt").read_text().splitlines()
    training_steps = scene.settings["max_steps"] * scene.behaviors // scene.agents
    times, rewards = np.loadtxt(lines[:training_steps], ndmin=2).T  # without the trials after it
    gaps = np.diff(times, prepend=float(began))
    later = gaps[times > times[0] + STARTING_S]
    speed = scene.agents * (len(times) - 1) / (times[-1] - times[0])
    later_speed = scene.agents / gaps[-len(gaps) // 3 :].mean()
    reward = rewards[-len(rewards) // 5 :].mean()
    return Played(*map(float, (speed, later_speed, reward, gaps.max(), later.max(initial=0))))


def medians(runs: list[Played]) -> Played:
    print(*runs, sep="\n", file=sys.stderr)
    return Played(*map(statistics.median, zip(*runs, strict=True)))


def products_a_second() -> float:
    """The best of JAX and NumPy for one layer of 512 units and a batch of 2,048, on all cores."""
    a, b = np.ones((2048, 512), np.float32), np.ones((512, 512), np.float32)
    out, on_device, product = a @ b, jax.device_put((a, b)), jax.jit(jax.numpy.matmul)
    ways = lambda: product(*on_device).block_until_ready(), lambda: np.matmul(a, b, out=out)
    seconds = min(min(timeit.repeat(way, number=1, repeat=100)) for way in ways)
    return a.size * len(b) / seconds


def beside_mlagents(scene: Scene, args: argparse.Namespace) -> str:
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as cache:
        for seed in range(1, args.runs + 1):
            ours.append(play(TILTYARD, scene, seed, Path(cache)))
            theirs.append(play([args.peer / "bin/mlagents-learn"], scene, seed, Path(cache)))
    pair, most = (medians(ours), medians(theirs)), products_a_second()
    cells = [
        scene.title,
        " / ".join(f"{each.speed:,.0f}" for each in pair),
        f"{pair[0].speed / pair[1].speed:.1f}",
        " / ".join(f"{each.speed * scene.products / most:.0%}" for each in pair),
        " / ".join(f"{each.reward:.2f}" for each in pair),
    ]
    return f"| {' | '.join(cells)} |"


def with_auto(scene: Scene, args: argparse.Namespace) -> str:
    runs = []
    for seed in range(1, args.runs + 1):
        with tempfile.TemporaryDirectory() as empty_cache:
            runs.append(play([*TILTYARD, "--trainer=auto"], scene, seed, Path(empty_cache)))
    played = medians(runs)
    cells = [scene.title, f"{played.longest_s:.2f}", f"{played.longest_later_s:.2f}"]
    cells += [f"{speed * SLOW_STEP_S:.0%}" for speed in (played.speed, played.later_speed)]
    cells.append(f"{played.reward:.2f}")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_folders(parser)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("works", nargs="*")
    args = parser.parse_args()
    print(f"{os.cpu_count()} cores, Python {sys.version.split()[0]}")
    for scenes, row in (BESIDE_MLAGENTS, beside_mlagents), (WITH_AUTO, with_auto):
        for name, scene in scenes.items():
            if name in (args.works or [name]):
                print(row(scene, args), flush=True)


if __name__ == "__main__":
    main()
