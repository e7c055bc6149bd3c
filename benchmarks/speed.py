"""Tiltyard beside its peers on the same settings, in turns. It writes the table of docs/speed.md.

    python benchmarks/speed.py --shared ../shared --peer .peer [WORK ...]

Linux only. The peers are installed under --peer if they are missing, which needs micromamba.
Naming works measures only those, and prints their rows.
"""

import argparse
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from probe import TILTYARD, Measurement, add_folders, of_script, on_probe

CONTESTANTS = Path(__file__).resolve().with_name("contestants")
PAGE = CONTESTANTS.parents[1] / "docs/speed.md"
SLEEPING = ["--step-ms", "10", "--step-mode", "sleep"]
PACKAGES = {"baselines": ["stable-baselines3", "sbx-rl"], "factory": ["sample-factory"]}

Run = Callable[[int], Measurement]  # of a seed


class Work(NamedTuple):
    title: str
    ours: Run
    peers: dict[str, tuple[Run, float]]  # with the ratio that is aimed at


def works(args: argparse.Namespace) -> dict[str, Work]:
    def probe(trainer: list, config: str, steps: int, *player: str, **changes: object) -> Run:
        changes |= {"max_steps": steps}
        return partial(on_probe, trainer, config, changes, [*player], args=args)

    def with_mlagents(title: str, target: float, *setup: object, **changes: object) -> Work:
        theirs = probe([args.peer / "bin/mlagents-learn"], *setup, **changes)
        return Work(title, probe(TILTYARD, *setup, **changes), {"mlagents": (theirs, target)})

    def script(name: str, *arguments: object) -> Run:
        python = args.peer / name / "bin/python" if name in PACKAGES else sys.executable
        return partial(of_script, python, CONTESTANTS / f"{name}.py", *arguments)

    def with_baselines(title: str, targets: tuple[int, int], *setup: object) -> Work:
        names = {"Stable-Baselines3": "stable_baselines3", "SBX": "sbx"}
        runs = [script("baselines", module, *setup) for module in names.values()]
        peers = dict(zip(names, zip(runs, targets, strict=True), strict=True))
        return Work(title, script("ours", *setup), peers)

    # As much work for each step, but in smaller updates, so that a short run learns.
    brisk = {"threaded": True, "hyperparameters": {"buffer_size": 2048, "learning_rate": 1e-3}}
    one = _remembering(probe(TILTYARD, "ball-ppo", 35_000, *SLEEPING, **brisk))
    idle = probe([sys.executable, CONTESTANTS / "idle_server.py"], "ball-ppo", 0, *SLEEPING)
    eight = probe([*TILTYARD, "--num-envs=8"], "ball-ppo", 120_000, *SLEEPING, **brisk)
    crowd = "ball-ppo", 150_000, "--agents", "256"
    return {
        "ppo": with_mlagents("Probe ball, PPO, 12 agents", 7, "ball-ppo", 120_000),
        "crowd": with_mlagents("The same, 256 agents", 10, *crowd),
        "sac": with_mlagents("Probe ball, SAC", 12, "ball-sac", 45_000),
        "pixels": with_mlagents("Probe pixels", 5, "pixels-ppo", 15_000),
        "slow": Work("A game of 10 ms a step, `threaded`", one, {"An idle server": (idle, 0.93)}),
        "eight": Work("Eight such games", eight, {"One game": (one, 6)}),
        "cartpole": with_baselines("CartPole, PPO", (5, 3), "cartpole", 75_000),
        "pendulum": with_baselines("Pendulum, SAC", (6, 2), "pendulum", 45_000),
        "balls": Work(
            "`ball`, 2,048 agents",
            script("ours", "balls", 3_000_000),
            {"Sample Factory": (script("factory", 3_000_000), 1)},
        ),
        "products": Work(
            "PPO's update at 3x512, in GFLOP/s",
            script("products", "ours"),
            {"NumPy": (script("products", "numpy"), 0.7)},
        ),
    }


def _remembering(run: Run) -> Run:
    known: dict[int, Measurement] = {}
    return lambda seed: known.get(seed) or known.setdefault(seed, run(seed))


def install(args: argparse.Namespace) -> None:
    subprocess.run([args.shared / "tools/install-peer", args.peer], check=True)
    for name, packages in PACKAGES.items():
        if not (done := args.peer / name / "installed").exists():
            subprocess.run([sys.executable, "-m", "venv", done.parent], check=True)
            subprocess.run(
                [done.parent / "bin/pip", "install", "torch==2.13.0", *packages], check=True
            )
            done.touch()


def rows(work: Work, runs: int) -> list[str]:
    contestants = {"Tiltyard": work.ours} | {name: run for name, (run, _) in work.peers.items()}
    results: dict[str, list[Measurement]] = {name: [] for name in contestants}
    for seed in range(1, runs + 1):
        for name, run in contestants.items():
            results[name].append(run(seed))
            print(f"{work.title}, seed {seed}, {name}: {results[name][-1]}", file=sys.stderr)
    medians = {
        name: Measurement(*map(statistics.median, zip(*each, strict=True)))
        for name, each in results.items()
    }
    lines, ours = [], medians["Tiltyard"]
    for name, (_, target) in work.peers.items():
        forms = zip(ours, medians[name], [",.0f", ".1f", ",.0f", ".3g"], strict=True)
        speed, *rest = (
            " / ".join(format(x, form) if x else "none" for x in pair) for *pair, form in forms
        )
        ratio = ours.speed / medians[name].speed
        verdict = f"{ratio:.2f}" if ratio >= target else f"**{ratio:.2f}**"
        lines.append(
            "| " + " | ".join([work.title, name, speed, verdict, f"{target:g}", *rest]) + " |"
        )
    return lines


def help_seconds() -> float:
    began = time.perf_counter()
    subprocess.run([*TILTYARD, "--help"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_folders(parser)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("works", nargs="*")
    args = parser.parse_args()
    install(args)
    table = ["| Work | Peer | Steps a second | Ratio | Aim | Start, s | Peak MB | Score |"]
    table += ["|---" * 8 + "|"]
    for name, work in works(args).items():
        if name in (args.works or [name]):
            table += (new := rows(work, args.runs))
            print(*new, sep="\n", flush=True)
    seconds = statistics.median(help_seconds() for _ in range(5))
    table += ["", f"`tiltyard train --help` takes {seconds:.2f} s."]
    if not args.works:
        text = PAGE.read_text(encoding="utf-8")
        old = re.search(r"(?s)\| Work \|.*?--help` takes \S+ s\.", text)[0]
        PAGE.write_text(text.replace(old, "\n".join(table)), encoding="utf-8")


if __name__ == "__main__":
    main()
