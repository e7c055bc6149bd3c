"""Helpers of the tests."""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import psutil
import pytest
import safetensors.numpy
import yaml
from tensorboardX.proto.event_pb2 import Event

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
TILTYARD = [sys.executable, "-m", "tiltyard"]
SCRIPT = Path(sysconfig.get_path("scripts"), "tiltyard")  # which can be launched as a player
SUPPORT = Path(__file__).parent
STORED = ROOT / "tests/stored"  # never rewrite these; a new format gets new ones beside them
# The real packages listen on every interface, so they get a network of their own.
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="there is no ../shared folder")
posix_only = pytest.mark.skipif(os.name != "posix", reason="uses a shell script or a POSIX signal")


def free_ports():
    """The first of 20 ports that no other test process uses, below those that the system deals."""
    return 15105 + 20 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))


def command(*arguments):
    line = [*TILTYARD, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=300, check=False)


def small(max_steps=600, hyperparameters=None, network=None, **behavior):
    """A configuration that trains any behavior quickly."""
    hyper = {"batch_size": 32, "buffer_size": 256, "learning_rate": 3e-3}
    return {
        "default_settings": {
            "max_steps": max_steps,
            "summary_freq": max_steps // 2,
            "time_horizon": 16,
            "hyperparameters": hyper | (hyperparameters or {}),
            "network_settings": {"hidden_units": 16, "num_layers": 1} | (network or {}),
        }
        | behavior
    }


def small_auto(max_steps=400, hyperparameters=None, network=None, **behavior):
    """The same for `auto`."""
    hyper = {"critic_units": 32, "buffer_size": 50_000, "buffer_init_steps": 64}
    network = {"hidden_units": 32} | (network or {})
    return small(
        max_steps, hyper | (hyperparameters or {}), network, trainer_type="auto", **behavior
    )


def write(config):
    Path("c.yaml").write_text(yaml.safe_dump(config))
    return "c.yaml"


def launcher(script, path="Game.x86_64"):
    """A player's executable. The script is its child, which must not be left behind."""
    Path(path).parent.mkdir(exist_ok=True)
    line = shlex.join([sys.executable, str(SUPPORT / script)])
    Path(path).write_text(f'#!/bin/sh\n{line} "$@"\n')
    Path(path).chmod(0o755)
    return path


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_holds(path, tensors):
    """A checkpoint has these tensors, if not only these."""
    stored = safetensors.numpy.load_file(path)
    np.testing.assert_equal({name: stored[name] for name in tensors}, tensors)


def replay_as_saved_today(path):
    """The arrays of a replay buffer. Older formats gain what they lack."""
    arrays = dict(np.load(path))
    rewards = arrays["reward"]
    new = {"novelty": np.zeros_like(rewards), "written": len(rewards), "parts": np.zeros((0, 3))}
    return new | arrays | {"format_version": 3}


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def scalars(folder):
    """TensorBoard's scalars as {tag: [(step, value)]}, and an empty list for each other tag."""
    found = {}
    for path in sorted(Path(folder).glob("events.out.tfevents.*")):
        data = path.read_bytes()
        while data:  # length (8 bytes), its checksum (4), the event, its checksum (4)
            end = 12 + int.from_bytes(data[:8], "little")
            event, data = Event.FromString(data[12:end]), data[end + 4 :]
            for value in event.summary.value:
                points = found.setdefault(value.tag, [])
                if value.HasField("simple_value"):
                    points.append((event.step, value.simple_value))
    return found
