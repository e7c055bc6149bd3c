"""Kill a trainer at random moments, resume it each time, and count what was lost.

    python benchmarks/kills.py --kills 100

The kills are shared among PPO, POCA, SAC and auto, which train `ball` as a player and save ten
times a second, so that many kills fall inside a save. One in five comes while a run is starting.
"""

import argparse
import os
import random
import re
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from pathlib import Path

import onnxruntime
import psutil

PLAYER = ["--env", str(Path(sysconfig.get_path("scripts"), "tiltyard")), "--base-port", "15305"]
CONFIG = """\
default_settings:
  trainer_type: %s
  max_steps: 1e9
  summary_freq: 1000
  network_settings: {normalize: true, hidden_units: 64}
  hyperparameters: {batch_size: 64, %s}
"""
TRAINERS = {
    "ppo": "buffer_size: 1024",
    "poca": "buffer_size: 1024",
    "sac": "steps_per_update: 10, save_replay_buffer: true",
    "auto": "",
}
COLUMNS = ["Kills", "Inside a save", "Steps lost", "Warnings", "Survivors", "Steps reached"]


def life(folder: Path, trainer: str, rng: random.Random, first: bool) -> tuple[str, int]:
    """What it said, and how many of its processes were left five seconds after the kill."""
    line = [sys.executable, "-m", "tiltyard", "train", "c.yaml", *PLAYER]
    line += ["--checkpoint-seconds=0.1", *["--resume"] * (not first), "--env-args", "host", "ball"]
    log = folder / "output.txt"
    with log.open("w") as output:
        environment = os.environ | {"PYTHONUNBUFFERED": "1"}
        process = psutil.Popen(line, cwd=folder, stdout=output, stderr=output, env=environment)
    in_training = first or rng.random() < 0.8
    while in_training and "Exported" not in log.read_text() and process.poll() is None:
        time.sleep(0.02)
    time.sleep(rng.uniform(0, 2))
    if process.poll() is not None:
        sys.exit(f"{trainer} failed:\n{log.read_text()}")
    family = process.children(recursive=True)
    process.kill()
    process.wait()
    deadline = time.monotonic() + 5
    while (left := sum(map(_runs, family))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return log.read_text(), left


def _runs(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def torment(trainer: str, kills: int, rng: random.Random) -> Counter[str]:
    """A step is lost if a resume starts before it, though a checkpoint of it was announced."""
    tally, saved = Counter[str](), 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "c.yaml").write_text(CONFIG % (trainer, TRAINERS[trainer]))
        for kill in range(kills):
            began = time.time()
            said, survivors = life(folder, trainer, rng, first=not kill)
            for step in re.findall(r"Resuming from .*-(\d+)\.", said):
                tally["Steps lost"] += max(saved - int(step), 0)
            saved = max([saved, *map(int, re.findall(r"Exported .*-(\d+)\.", said))])
            onnxruntime.InferenceSession(folder / "results/ppo/Ball.onnx")
            unfinished = any(path.stat().st_mtime > began for path in folder.rglob("*.partial"))
            warnings = said.count("[WARNING]")
            counts = [1, unfinished or _between_files(folder, saved), 0, warnings, survivors, 0]
            tally.update(dict(zip(COLUMNS, counts, strict=True)))
    tally["Steps reached"] = saved
    return tally


def _between_files(folder: Path, announced: int) -> bool:
    steps = [int(path.stem.rpartition("-")[2]) for path in folder.rglob("*.safetensors")]
    return max(steps) > announced


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    kills, rng = parser.parse_args().kills // len(TRAINERS), random.Random(0)
    print("| Trainer | " + " | ".join(COLUMNS) + " |\n" + "|---" * 7 + "|")
    for trainer in TRAINERS:
        tally = torment(trainer, kills, rng)
        print(
            f"| {trainer} | " + " | ".join(f"{tally[key]:,}" for key in COLUMNS) + " |", flush=True
        )


if __name__ == "__main__":
    main()
