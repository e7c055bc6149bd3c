"""The commands, as processes."""

import io
import os
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import pytest
from rich.console import Console

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.flags import FLAGS, spelling
from tiltyard.metrics.game_stats import Breakdown
from tiltyard.metrics.live import LiveView
from tiltyard.metrics.stats import Trend

from support import ROOT, TILTYARD, command, posix_only, small, write
from support.client import Editor, walk


def test_mlagents_learn_trains_the_editor_on_port_5004():
    script = Path(sysconfig.get_path("scripts"), "mlagents-learn")
    game = Editor(5004, walk)
    flags = ["--run-id=a", "--time-scale", "1", "--seed", "-1", "--train", "--torch-device", "cpu"]
    done = subprocess.run(
        [script, write(small()), *flags], capture_output=True, text=True, check=False
    )
    game.join()
    assert (done.returncode, done.stderr) == (0, "")
    assert "[WARNING] --train has no effect" in done.stdout
    assert "[INFO] Walk. Step: 600. Time Elapsed: " in done.stdout
    assert "\x1b" not in done.stdout
    assert Path("results/a/Walk.onnx").is_file()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["nothing.yaml"], 1, "Cannot read the configuration nothing.yaml"),
        (["--env", "Builds/Game"], 1, "There is no player at"),
        (["--num-envs", "2"], 1, "The Editor is one game"),
        (["--env", "game.py:make"], 1, "There is no file"),
        (["--seed", "x"], 1, "--seed: 'seed' should be a valid integer"),
        (["--runid", "x"], 2, "Unknown argument --runid. Did you mean --run-id?"),
    ],
)
def test_bad_input_gets_a_message_and_no_traceback(arguments, status, message):
    done = command("train", *arguments)
    assert done.returncode == status
    assert done.stderr.startswith(f"[ERROR] {message}")
    assert "Traceback" not in done.stdout + done.stderr
    assert not list(Path().iterdir())


def test_a_busy_port_is_given_by_its_number(port):
    with socket.create_server(("127.0.0.1", port)):
        done = command("train", "--env", sys.executable, "--base-port", port)
    assert done.stderr.startswith(f"[ERROR] Port {port} is in use")


def test_debug_shows_the_traceback():
    assert "Traceback" in command("train", "--env", "nothing", "--debug").stderr
    assert "Traceback" in command("train", write({"debug": True}), "--env", "nothing").stderr


def test_help_and_the_manual_have_every_flag_and_help_loads_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "tiltyard", "train", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    manual = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")
    for flag in map(spelling, [*FLAGS, "host"]):
        assert flag in done.stdout.split()
        assert f"`{flag}" in manual
    assert not [name for name in ("numpy", "jax", "pydantic") if f" {name}" in done.stderr]


@posix_only
def test_a_terminal_gets_the_live_view_instead_of_lines():
    ours, theirs = os.openpty()
    line = [*TILTYARD, "train", write(small(5000)), "--env", "ball"]
    environment = {"TERM": "xterm", "COLUMNS": "100", "PYTHONUTF8": "1"}
    shown = b""
    with subprocess.Popen(line, stdout=theirs, env=os.environ | environment) as process:
        os.close(theirs)  # so that reading fails if the process ends too soon
        while b"The model to ship is" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 0
    assert b"5,000 of 5,000 steps" in shown
    assert b"Mean Reward" not in shown


@pytest.mark.parametrize(("encoding", "trend"), [("utf-8", "▁▅█"), ("cp1252", "_-#")])
def test_the_live_view_shows_progress_reward_speed_and_time(encoding, trend):
    history = Trend()
    for step, value in [(0, 1.0), (128, 2.0), (256, 3.0)]:
        history.add(step, value)
    game_stats = SimpleNamespace(latest=Breakdown({"[b]key": 3, "time": -1}, {"won": 0.5}))
    summaries = SimpleNamespace(trend=history, game_stats=game_stats)
    trainer = SimpleNamespace(
        name="[red]A", step=3000, first_step=1000, last_step=12000, summaries=summaries, elo=None
    )
    trainer.settings = BehaviorSettings()
    timers = SimpleNamespace(
        seconds=lambda: {"starting": 9, "game": 10, "acting": 4, "learning": 6}
    )
    screen = io.TextIOWrapper(io.BytesIO(), encoding)
    Console(file=screen, width=100, legacy_windows=False).print(LiveView(lambda: [trainer], timers))
    text = screen.buffer.getvalue().decode(encoding)
    for part in ["[red]A", "25%  3,000 of 12,000 steps", trend, "3.000  +1.000", "100 steps/s"]:
        assert part in text
    assert "terms  [b]key +3.000 (75%), time -1.000 (25%)" in text
    assert "statistics  won 0.5" in text
    assert "0:01:30 left" in text
    assert "game 50%   acting 20%   learning 30%" in text


def test_the_rewards_history_stays_short():
    trend = Trend()
    for step in range(0, 10**7, 5000):
        if step >= trend.next_step:  # as in training
            trend.add(step, step)
    assert 64 <= len(trend.points) <= 128
    assert trend.points[len(trend.points) // 2] == pytest.approx(5e6, rel=0.1)
