"""Nothing connects unasked, and nothing leaves a device id. All runs in a network of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tiltyard.cluster import relay_process

from support import ISOLATED, SUPPORT, TILTYARD, small, write
from support.scenes import HERE, constant_model

needs_audit = pytest.mark.skipif(
    not all(map(shutil.which, ["strace", "unshare", "ip"])), reason="needs strace, unshare and ip"
)

SHIPPED = """
from tiltyard.game import Academy, Agent, Behavior

import onnxruntime


class Player(Agent):
    def collect_observations(self, sensor):
        sensor.add(1)


with Academy() as academy:
    academy.add(Player(Behavior("A", observations=1, continuous=1, model="m.onnx")))
    academy.run(steps=3)
"""

TALKATIVE = """
import os, pathlib, socket

socket.create_connection(("127.0.0.1", int(os.environ["https_proxy"].rpartition(":")[2])))
(pathlib.Path.home() / "id").touch()
"""


def audit(*command):
    """The calls that name an internet address, and the files left outside our own cache."""
    home = Path("home").absolute()
    home.mkdir()
    # onnxruntime also stays quiet if it finds the variables of a CI service, so none is passed on.
    variables = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    variables |= {"HOME": str(home), "TMPDIR": str(home)}
    audited = [*ISOLATED, sys.executable, SUPPORT / "audited.py", "calls.txt", *command]
    subprocess.run(audited, env=variables, check=True, timeout=300)
    calls = [call for call in Path("calls.txt").read_text().splitlines() if "AF_INET" in call]
    files = [path for path in home.rglob("*") if path.is_file()]
    return calls, [path.name for path in files if home / ".cache/tiltyard" not in path.parents]


@needs_audit
def test_the_audit_sees_a_call_and_a_file():
    calls, files = audit(sys.executable, "-c", TALKATIVE)
    assert (len(calls), files) == (1, ["id"])


@needs_audit
@pytest.mark.parametrize(
    "arguments",
    [
        "train c.yaml --num-envs 2",
        "eval m.onnx --episodes 2",
        "play m.onnx --video a.gif --seconds 1",
    ],
)
def test_a_command_calls_nobody_and_leaves_no_id(arguments):
    write(small(300))
    constant_model("m.onnx", 1)
    assert audit(*TILTYARD, *arguments.split(), "--env", f"{HERE}:even") == ([], [])


@needs_audit
def test_nor_does_a_shipped_game_that_imports_onnxruntime_itself():
    constant_model("m.onnx", 1)
    assert audit(sys.executable, "-c", SHIPPED) == ([], [])


def test_ray_is_started_without_its_usage_statistics(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    assert relay_process._environment("local")["RAY_USAGE_STATS_ENABLED"] == "0"
