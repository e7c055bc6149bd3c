"""The figures of docs/cluster.md: the probe player on three Ray nodes with networks of their own.

python benchmarks/cluster.py --shared ../shared --peer .peer [scale] [learning] [costs]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil
import yaml
from nodes import ADDRESS, Cluster, kill
from probe import TILTYARD, add_folders
from score_on_probe import score

from tiltyard.config.section import merge

MARKS = (50_000, 75_000, 100_000, 150_000, 200_000)


class Run:
    """A trainer on the head. `on_step` hears of each summary."""

    def __init__(
        self,
        cluster: Cluster,
        folder: Path,
        flags: list,
        on_step: Callable[[int, "Run"], None] | None,
    ) -> None:
        self.folder, self.output = folder / "results/ppo", ""
        self.process = psutil.Popen(
            [*cluster.head.within, *TILTYARD, "c.yaml", *map(str, flags)],
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        with self.process:
            for line in self.process.stdout:
                self.output += line
                if on_step and (step := re.search(r"Step: (\d+)", line)):
                    on_step(int(step[1]), self)
        if self.process.returncode:
            sys.exit(self.output)


@contextmanager
def trained(
    cluster: Cluster, config: str, changes: dict, flags: list, step_ms: int, on_step=None
) -> Iterator[Run]:
    task, tools = config.partition("-")[0], args.shared / "tools"
    settings = yaml.safe_load((tools / f"probe-configs/{config}.yaml").read_text())
    with tempfile.TemporaryDirectory() as scratch:
        settings = merge(settings, {"behaviors": {task.capitalize(): changes}})
        Path(scratch, "c.yaml").write_text(yaml.safe_dump(settings))
        flags = [*flags, f"--env={tools / 'probe.x86_64'}", "--env-args", "--task", task]
        flags += ["--step-ms", step_ms, "--step-mode", "sleep"]
        yield Run(cluster, Path(scratch), flags, on_step)


def scale(cluster: Cluster) -> None:
    print("| Games | Where | Steps a second | Times the first row |\n|---|---|---|---|")
    one = None
    for games, far in [(1, False), (1, True), (16, False), (16, True)]:
        speeds = []
        for seed in range(1, (args.seeds if games > 1 else 1) + 1):
            flags = [f"--num-envs={games}", f"--seed={seed}", *[f"--ray-address={ADDRESS}"] * far]
            changes = {"max_steps": 14_000 * games}
            with trained(cluster, "ball-ppo", changes, flags, 50) as run:
                logs = [run.folder, *(node.cache for node in cluster.nodes)]
                speeds.append(speed([p for log in logs for p in log.rglob("Player-*.log")]))
        one, where = one or median(speeds), "Ray" if far else "One machine"
        print(f"| {games} | {where} | {median(speeds):,.0f} | {median(speeds) / one:.1f} |")


def speed(paths: list[Path]) -> float:
    """From the first actions of any player to the end of the last. The logs are used up."""
    logs = [{x.split()[3]: x.split() for x in path.read_text().splitlines()} for path in paths]
    for path in paths:
        path.unlink()
    first = min(float(log["first-actions"][0]) for log in logs)
    last = max(float(log["quit:"][0]) for log in logs)
    return sum(int(log["quit:"][1]) for log in logs) / (last - first)


def learning(cluster: Cluster) -> None:
    node = cluster.nodes[-1]

    def briefly(run: Run) -> None:
        node.connect(False)
        time.sleep(8)
        node.connect(True)

    def for_long(run: Run) -> None:
        node.connect(False)
        while "has gone" not in run.output and run.process.poll() is None:
            time.sleep(0.1)
        kill(node.process)  # Ray does not take back a node that it has given up
        node.connect(True)
        node.start(2)

    print("| Where | " + " | ".join(f"{mark:,}" for mark in MARKS) + " | Lag |")
    print("|---" * (len(MARKS) + 2) + "|")
    cases = {"One machine": None, "Ray": None, "Ray, a node cut off for 8 s": briefly}
    cases["Ray, a node given up and joined again"] = for_long
    for name, fault in cases.items():
        results = [learn(cluster, name != "One machine", fault, s + 1) for s in range(args.seeds)]
        *columns, lags = zip(*results, strict=True)
        cells = [f"{median(c):.0f} ({min(c):.0f} to {max(c):.0f})" for c in columns]
        print(f"| {name} | " + " | ".join(cells) + f" | {median(lags):.2f} |")


def learn(cluster: Cluster, far: bool, fault: Callable | None, seed: int) -> list[float]:
    """The scores of the models at the marks, and the mean lag."""
    threads = []

    def on_step(step: int, run: Run) -> None:
        if fault and not threads:
            threads.append(threading.Thread(target=fault, args=[run]))
            threads[0].start()

    changes = {"max_steps": MARKS[-1], "checkpoint_interval": 25_000, "keep_checkpoints": 0}
    flags = ["--num-envs=6", f"--seed={seed}", *[f"--ray-address={ADDRESS}"] * far]
    with trained(cluster, "ball-ppo", changes, flags, 20, on_step) as run:
        for thread in threads:
            thread.join()
        print(run.output, file=sys.stderr)
        models = {int(path.stem[5:]): path for path in run.folder.glob("Ball/Ball-[0-9]*.onnx")}
        player = str(args.shared / "tools/probe_player.py")
        picks = [models[min(step for step in models if step >= mark)] for mark in MARKS]
        lag = re.search(r"lagged by ([\d.]+)", run.output)
        return [*(score(player, "ball", str(p)) for p in picks), float(lag[1]) if lag else 0]


def costs(cluster: Cluster) -> None:
    print(
        "| Trainer | Learner, µs | Relay, µs | Bytes in | Bytes out | Games of 240 steps a second |"
    )
    print("|---" * 6 + "|")
    for name, config, steps, trainer in [
        ("PPO, 2x128", "ball-ppo", 96_000, []),
        ("SAC, 2x64", "ball-sac", 48_000, []),
        ("`auto`", "ball-ppo", 12_000, ["--trainer=auto"]),
        ("PPO on images of 32x32", "pixels-ppo", 24_000, []),
    ]:
        readings = {}

        def on_step(step: int, run: Run, readings: dict = readings) -> None:
            relay = next(p for p in run.process.children() if "relay" in " ".join(p.cmdline()))
            table = Path(f"/proc/{run.process.pid}/net/dev").read_text()
            traffic = re.search(r"eth0:(.*)", table)[1].split()
            seconds = [1e6 * sum(process.cpu_times()[:2]) for process in (run.process, relay)]
            readings[step] = [*seconds, int(traffic[0]), int(traffic[8])]

        changes = {"max_steps": steps + 1000, "summary_freq": steps // 4}
        flags = ["--num-envs=6", "--seed=1", f"--ray-address={ADDRESS}", *trainer]
        with trained(cluster, config, changes, flags, 20, on_step):
            pairs = zip(readings[steps // 4], readings[steps], strict=True)
            each = [(after - before) / (steps * 3 // 4) for before, after in pairs]
        cells = " | ".join(f"{x:,.0f}" for x in [*each, 1e6 / each[0] / 240])
        print(f"| {name} | {cells} |")


if __name__ == "__main__":
    parts = {"scale": scale, "learning": learning, "costs": costs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=3)
    add_folders(parser)
    args = parser.parse_args()
    os.environ.update(PROBE_PYTHON=str(args.peer / "bin/python"), PYTHONUNBUFFERED="1")
    for part in args.parts or parts:
        with Cluster() as three:
            for _ in range(3):
                three.add(2)
            parts[part](three)
        print(flush=True)
