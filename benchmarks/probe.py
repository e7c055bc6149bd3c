"""Train the probe player's ball with Tiltyard and with mlagents 1.1.0, in turns, and compare.

    python benchmarks/probe.py --shared ../shared --peer .peer

Linux only: mlagents listens on every interface, so both trainers run in a network namespace.
The peer is installed if it is missing, which needs micromamba. Every run of ours starts with an
empty compilation cache, unless --warm is given.
"""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil
import yaml

ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@dataclass(frozen=True)
class Measurement:
    steps_per_second: float  # by the player's own log, from its first actions until it quits
    startup_s: float  # from launch to the first actions
    memory_mb: float  # peak resident size of the trainer's processes, without the player
    unshared_mb: float
    score: float  # mean return of the exported model


def measure(trainer: list[str], seed: int, args: argparse.Namespace) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        config = yaml.safe_load((args.shared / "tools/probe-configs/ball-ppo.yaml").read_text())
        config["behaviors"]["Ball"]["max_steps"] = args.steps
        (folder / "ball.yaml").write_text(yaml.safe_dump(config))
        python = str(args.peer / "bin/python")
        environment = os.environ | {
            "PROBE_PYTHON": python,
        }
        environment |= {} if args.warm else {"XDG_CACHE_HOME": scratch}
        command = [*ISOLATED, *trainer, "ball.yaml", f"--env={args.shared / 'tools/probe'}"]
        command += [f"--seed={seed}", "--env-args", "--task", "ball", "--agents", str(args.agents)]
        launched = time.time()
        with (folder / "output.txt").open("w") as output:
            process = psutil.Popen(
                command, cwd=folder, env=environment, stdout=output, stderr=output
            )
            memory = peak_memory(process)
        if process.returncode:
            sys.exit(f"{trainer} failed:\n{(folder / 'output.txt').read_text()}")
        log = (folder / "results/ppo/run_logs/Player-0.log").read_text().splitlines()
        events = {line.split()[3]: line.split() for line in log}
        first, (last, steps, *_) = float(events["first-actions"][0]), events["quit:"]
        score = score_model(folder / "results/ppo/Ball.onnx", args)
        return Measurement(int(steps) / (float(last) - first), first - launched, *memory, score)


def peak_memory(process: psutil.Popen) -> tuple[float, float]:
    """In MB. mlagents forks a worker, so the second figure counts the pages they share once."""
    summed = once = 0
    while process.poll() is None:
        try:
            workers = [p for p in process.children(True) if "--mlagents-port" not in p.cmdline()]
            main, others = process.memory_info().rss, [p.memory_full_info() for p in workers]
            summed = max(summed, main + sum(other.rss for other in others))
            once = max(once, main + sum(other.uss for other in others))
        except psutil.Error:
            pass  # one has just exited
        time.sleep(0.25)
    return summed / 2**20, once / 2**20


def score_model(model: Path, args: argparse.Namespace) -> float:
    scorer = Path(__file__).with_name("score_on_probe.py")
    command = [sys.executable, scorer, args.shared / "tools/probe_player.py", "ball", model]
    return float(subprocess.run(command, check=True, capture_output=True).stdout)


def absolute(text: str) -> Path:
    return Path(text).resolve()


def add_folders(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--shared", type=absolute, default="../shared")
    parser.add_argument(
        "--peer", type=absolute, default=".peer", help="where mlagents is installed"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_folders(parser)
    parser.add_argument("--steps", type=int, default=150_000)
    parser.add_argument("--agents", type=int, default=12)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--warm", action="store_true", help="keep our compilation cache")
    args = parser.parse_args()
    subprocess.run([args.shared / "tools/install-peer", args.peer], check=True)

    trainers = {
        "Tiltyard": [sys.executable, "-m", "tiltyard", "train"],
        "mlagents 1.1.0": [str(args.peer / "bin/mlagents-learn")],
    }
    results: dict[str, list[Measurement]] = {name: [] for name in trainers}
    for seed in range(1, args.runs + 1):
        for name, trainer in trainers.items():
            results[name].append(measure(trainer, seed, args))
            print(f"seed {seed}, {name}: {results[name][-1]}", file=sys.stderr)

    print(f"\n{os.cpu_count()} cores, Python {platform.python_version()}, JAX {version('jax')}")
    print(f"{args.steps:,} steps, {args.agents} agents, medians of {args.runs}\n")
    print("| | " + " | ".join(trainers) + " | Ratio |\n|---|---|---|---|")
    for title, field, form in [
        ("Agent steps a second", "steps_per_second", ",.0f"),
        ("Peak memory, MB", "memory_mb", ".0f"),
        ("The same, shared pages counted once", "unshared_mb", ".0f"),
        ("Launch to first action, s", "startup_s", ".1f"),
        ("Score of the exported model", "score", ".1f"),
    ]:
        ours, theirs = (statistics.median(getattr(m, field) for m in r) for r in results.values())
        print(f"| {title} | {ours:{form}} | {theirs:{form}} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
