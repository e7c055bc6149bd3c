"""The commands on Windows' own CPython and wheels, under Wine."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tiltyard.config.load import load

from support import ROOT, free_ports, small, write

HOLDING = """\
import pathlib, threading
from tiltyard.core import files

path = pathlib.Path("Ball.onnx")
for change in (lambda: files.write(path, b"new"), lambda: files.remove(path)):
    path.write_bytes(b"old")
    held = path.open("rb")
    try:
        path.unlink()
    except PermissionError:
        print("held")
    threading.Timer(1.5, held.close).start()
    change()
    print([each.read_text() for each in pathlib.Path().glob("Ball*")])
"""
MANY_PIPES = """\
import multiprocessing
from tiltyard.envs.waiting import ready_pipes

ours, theirs = zip(*[multiprocessing.Pipe() for _ in range(130)])
for index in (0, 64, 129):
    theirs[index].send(index)
print(*[pipe.recv() for pipe in ready_pipes(ours, 5)], ready_pipes(ours, 0.1))
"""
MANY_WORKERS = """\
import contextlib
from tiltyard.config.run import EnvSettings
from tiltyard.envs.workers import Workers

env, heard = EnvSettings(num_envs=66, timeout_wait=600), set()
with contextlib.closing(Workers("tiltyard.games.ball:make", env, ())) as workers:
    while len(heard) < env.num_envs:
        heard.update(report.game for report in workers.receive() if report.decisions)
print(len(heard))
"""


@pytest.fixture
def windows():
    """Call it with the arguments of `python`, to get all that it printed."""
    if not (python := os.environ.get("WINDOWS_PYTHON")):
        pytest.skip("WINDOWS_PYTHON does not name the launcher of Windows' Python under Wine")
    ours = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
    ours["PYTHONPATH"] = f"Z:{ROOT / 'src'}"  # Wine's drive for the root folder

    def run(*arguments, status=0):
        line = [python, *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, env=ours, timeout=900, check=False)
        assert done.returncode == status, done.stdout.decode(errors="replace")
        return done.stdout.decode()

    return run


def test_a_run_with_workers_is_resumed_evaluated_and_exported(windows):
    train = ["-m", "tiltyard", "train", write(small(600)), "--env", "ball", "--num-envs", 2]
    train += ["--run-id", "走る 1"]
    assert r"The last model is results\走る 1\Ball.onnx" in windows(*train)
    assert r"Resuming from results\走る 1\Ball" in windows(*train, "--resume", "--max-steps", 1200)

    run = Path("results/走る 1")
    status = json.loads((run / "run_logs/training_status.json").read_bytes())
    step = status["Ball"]["final_checkpoint"]["steps"]
    assert step >= 1200
    windows("-m", "tiltyard", "export", run / f"Ball/Ball-{step}.safetensors", "--output", "a.onnx")
    assert Path("a.onnx").read_bytes() == (run / "Ball.onnx").read_bytes()
    said = windows("-m", "tiltyard", "eval", "a.onnx", "--env", "ball", "--episodes", 12)
    assert "Ball: mean_return" in said
    assert "over 12 episodes" in said


def test_a_player_is_trained_over_the_port(windows):
    python = windows("-c", "import sys; print(sys.executable)").strip()
    Path("Game.bat").write_text(f'@"{python}" -m tiltyard host ball %*\n')
    flags = ["--env", "Game.bat", "--base-port", free_ports(), "--timeout-wait", 300]
    said = windows("-m", "tiltyard", "train", write(small(600)), *flags)
    assert "Ball. Step: 600." in said
    assert Path("results/ppo/Ball.onnx").is_file()
    log = Path("results/ppo/run_logs/Player-0.log").read_text()
    assert f"Connected to the trainer on port {free_ports()}" in log


def test_a_save_and_a_removal_wait_for_a_file_that_is_held_open(windows):
    assert windows("-c", HOLDING).split() == ["held", "['new']", "held", "[]"]


def test_redirected_output_is_utf_8(windows):
    assert windows("-c", "import sys; print(sys.stdout.encoding)").startswith("cp")
    config = write({"behaviors": {"歩行者": {"max_steps": 300}}})
    upgraded = yaml.safe_load(windows("-m", "tiltyard", "upgrade", config))
    assert load(upgraded, {}).behaviors["歩行者"].max_steps == 300
    assert "é歩.yaml" in windows("-m", "tiltyard", "check", "é歩.yaml", status=1)


def test_more_pipes_than_windows_can_wait_for_at_once(windows):
    assert windows("-c", MANY_PIPES).split() == ["0", "64", "129", "[]"]


def test_more_workers_than_windows_can_wait_for_at_once(windows):
    assert windows("-c", MANY_WORKERS).split()[-1] == "66"
