"""Running a trainer as a process and measuring it, on the probe player or on anything else.

Linux only: mlagents listens on every interface, so trainers run in a network namespace.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml
from score_on_probe import score

from tiltyard.config.section import merge

ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
TILTYARD = [sys.executable, "-m", "tiltyard", "train"]


class Measurement(NamedTuple):
    speed: float  # agent steps a second, from the first actions to the end
    startup_s: float  # from launch to the first actions
    memory_mb: float  # peak, of the trainer's processes and not of a player
    score: float  # a mean return


def on_probe(
    trainer: list[str],
    config: str,
    changes: dict,
    player: list[str],
    seed: int,
    args: argparse.Namespace,
) -> Measurement:
    """Speed is by the players' own logs, and the score is that of the exported model."""
    task, tools = config.partition("-")[0], args.shared / "tools"
    settings = yaml.safe_load((tools / f"probe-configs/{config}.yaml").read_text())
    with tempfile.TemporaryDirectory() as scratch:
        folder, changes = Path(scratch), {"behaviors": {task.capitalize(): changes}}
        (folder / "c.yaml").write_text(yaml.safe_dump(merge(settings, changes)))
        command = [*trainer, "c.yaml", f"--env={tools / 'probe.x86_64'}", f"--seed={seed}"]
        command += ["--env-args", "--task", task, *player]
        launched, memory = watch(command, folder, PROBE_PYTHON=str(args.peer / "bin/python"))
        logs = [
            {line.split()[3]: line.split() for line in path.read_text().splitlines()}
            for path in folder.glob("results/ppo/run_logs/Player-*.log")
        ]
        first = min(float(log["first-actions"][0]) for log in logs)
        last = max(float(log["quit:"][0]) for log in logs)
        steps = sum(int(log["quit:"][1]) for log in logs)
        model = folder / f"results/ppo/{task.capitalize()}.onnx"
        earned = score(str(tools / "probe_player.py"), task, str(model)) if model.exists() else None
        return Measurement(steps / (last - first), first - launched, memory, earned or 0)


def of_script(python: object, script: Path, *arguments: object) -> Measurement:
    """It writes `result.json`: the steps, the times of the first and the last, and the score."""
    with tempfile.TemporaryDirectory() as scratch:
        launched, memory = watch([python, script, *arguments], Path(scratch))
        steps, first, last, earned = json.loads(Path(scratch, "result.json").read_text())
    return Measurement(steps / (last - first), first - launched, memory, earned)


def watch(command: list, folder: Path, **environment: str) -> tuple[float, float]:
    """When it was launched, and its peak in MB. Pages that its processes share count once."""
    launched, peak = time.time(), 0
    with (folder / "output.txt").open("w") as output:
        options = {"cwd": folder, "env": os.environ | environment, "stderr": subprocess.STDOUT}
        process = psutil.Popen([*ISOLATED, *map(str, command)], stdout=output, **options)
    while process.poll() is None:
        try:
            workers = [p for p in process.children(True) if "--mlagents-port" not in p.cmdline()]
            unshared = sum(worker.memory_full_info().uss for worker in workers)
            peak = max(peak, process.memory_info().rss + unshared)
        except psutil.Error:
            pass  # one has just exited
        time.sleep(0.5)
    if process.returncode:
        sys.exit(f"{command} failed:\n{(folder / 'output.txt').read_text()}")
    return launched, peak / 2**20


def absolute(text: str) -> Path:
    return Path(text).resolve()


def add_folders(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--shared", type=absolute, default="../shared")
    parser.add_argument(
        "--peer", type=absolute, default=".peer", help="where mlagents is installed"
    )
