"""On a real Ray, with nodes that are processes of this machine."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import yaml
from nodes import ADDRESS, Cluster, kill
from score_on_probe import score

from support import (
    SHARED,
    SUPPORT,
    TILTYARD,
    free_ports,
    is_gone,
    needs_shared,
    posix_only,
    scalars,
    small,
    write,
)

pytestmark = [
    pytest.mark.lengthy,
    posix_only,
    pytest.mark.skipif(not find_spec("ray"), reason="the extra `ray` is not installed"),
]

GAME = """
import equinox as eqx
from quiz import Quiz, many
from tiltyard.side_channels import FloatProperties

def make(academy):
    channel = FloatProperties()
    academy.add_side_channel(channel)
    academy.on_post_step(lambda: channel.set("echo", channel.values.get("call", 0)))
    academy.stats.add("Travelled", "trunks" in __file__)
    return many(Quiz, continuous=1)(academy)

class Dense(eqx.nn.Linear):
    def __init__(self, shape, *, key): super().__init__(shape[-1], 4, key=key)
"""
SCRIPT = """
import sys, tiltyard
from tiltyard.side_channels import FloatProperties

channel = FloatProperties()
channel.set("call", 7)
tiltyard.train("c.yaml", side_channels=[channel], env=sys.argv[1], ray_address=sys.argv[2])
print(channel.values["echo"])
"""


@pytest.fixture
def cluster():
    if not all(map(shutil.which, ["ip", "nsenter", "unshare"])):
        pytest.skip("nodes get networks of their own, which needs Linux and `ip`")
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def game():
    Path("g").mkdir()
    Path("g/game.py").write_text(GAME)
    shutil.copy(SUPPORT / "games.py", "g/quiz.py")
    return "g/game.py"


@contextmanager
def running(*arguments, on=None, program=TILTYARD):
    line, pipe = [*(on.within if on else []), *program, *map(str, arguments)], subprocess.PIPE
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with psutil.Popen(line, stdout=pipe, stderr=pipe, text=True, env=environment) as process:
        try:
            yield process
        finally:
            kill(process)


def failure(node, *flags):
    with running("train", "--run-id=failed", "--ray-address", ADDRESS, *flags, on=node) as run:
        _, err = run.communicate(timeout=60)
    assert run.returncode == 1
    assert not Path("results/failed/configuration.yaml").exists()
    return err


def read_until(process, pattern):
    text = ""
    while not re.search(pattern, text):
        line = process.stdout.readline()
        assert line, text + process.stderr.read()
        text += line
    return text


@needs_shared
@pytest.mark.learning
@pytest.mark.usefixtures("peer_python")
def test_the_probe_is_learned_on_a_local_ray_though_one_of_two_workers_is_killed():
    tools = SHARED / "tools"
    config = yaml.safe_load((tools / "probe-configs/corridor-ppo.yaml").read_text())
    config["behaviors"]["Corridor"] |= {"max_steps": 60_000, "summary_freq": 2000}
    flags = ["--ray-address=local", "--num-envs=2", "--ray-cpus=0.5", "--base-port", free_ports()]
    flags += ["--seed=1", "--env", tools / "probe", "--env-args", "--task", "corridor"]
    with running("train", write(config), *flags) as trainer:
        read_until(trainer, "Step: 4000")
        family = trainer.children(recursive=True)
        listeners = {c.laddr.ip for p in family for c in p.net_connections() if not c.raddr}
        assert listeners <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        players = [p for p in family if "--mlagents-port" in p.cmdline()]
        assert len({player.ppid() for player in players}) == 2
        players[0].parent().kill()
        out, err = trainer.communicate(timeout=200)
    assert (trainer.returncode, err) == (0, "")
    assert re.search(r"(?s)(Game \d): the worker on node 127.0.0.1 .* is lost.*\1: starting", out)
    assert score(str(tools / "probe_player.py"), "corridor", "results/ppo/Corridor.onnx") >= 0.9
    logs = [path.read_text() for path in Path("results/ppo/run_logs").glob("Player-*.log")]
    assert len(logs) == 2
    assert not any("violation" in log for log in logs)
    assert [p.name() for p in family if not is_gone(p.pid)] == []


def test_a_game_travels_and_the_run_is_saved_when_the_head_dies(cluster, game):
    head, node = cluster.head, cluster.add(1)
    assert "This machine is not one of its nodes" in failure(cluster.add_machine(), "--env=ball")
    config = write(small(2000, network={"encoders": {"*": {"use": f"{game}:Dense"}}}))
    with running(game, ADDRESS, on=head, program=[sys.executable, "-c", SCRIPT]) as script:
        out, err = script.communicate(timeout=100)
    assert (err, out.split()[-1]) == ("", "7.0")
    assert scalars("results/ppo/Quiz")["Travelled"][0][1] == 1
    assert list(node.cache.rglob("quiz.py"))

    Path("b").mkdir()
    Path("b/Game.x86_64").write_text("#!/bin/sh\necho libgame.so is missing >&2; exit 127")
    Path("b/Game.x86_64").chmod(0o755)
    assert re.search(r"(?s)On node 10.77.0.2 .*status 127.*libgame", failure(head, "--env=b/Game"))

    flags = ["--env", game, "--ray-address", ADDRESS, "--resume", "--max-steps=1e9", "--num-envs=2"]
    with running("train", config, *flags, on=head) as trainer:
        read_until(trainer, "Step: 4000")
        kill(head.process)
        out, err = trainer.communicate(timeout=100)
    assert trainer.returncode == 1
    assert err.startswith(f"[ERROR] The connection to the Ray cluster at {ADDRESS} is lost")
    assert int(re.findall(r"Exported .*Quiz-(\d+).onnx", out)[-1]) >= 4000
    assert re.search(f"Cannot reach a Ray .* {ADDRESS}.*refused", failure(head, "--env=ball"))


def test_trials_spread_and_resume_elsewhere_and_another_version_is_named(cluster, game):
    pytest.importorskip("optuna")
    nodes = [cluster.add(1), cluster.add(1)]
    ranges = {"ranges": {"hyperparameters.learning_rate": [1e-3, 2e-3]}, "prune": False}
    config = small(16_000, checkpoint_interval=1000) | {"sweep": ranges}
    flags = ["--env", game, "--ray-address", ADDRESS, "--trials=2", "--parallel=2"]
    with running("sweep", write(config), *flags, on=cluster.head) as sweep:
        begun = read_until(sweep, "(?s)runs on.*runs on")
        name = re.search(r"(trial-\d) runs on node 10.77.0.2", begun)[1]
        while not list(Path("results/sweep").glob(f"{name}/Quiz/*-[0-9]*.onnx")):
            assert sweep.poll() is None
            time.sleep(0.05)
        kill(nodes[0].process)
        out, err = sweep.communicate(timeout=200)
    assert (sweep.returncode, err, out.count(" scored ")) == (0, "", 2)
    assert f"{name} runs on node 10.77.0.3" in out
    assert "Resuming from" in Path(f"results/sweep/logs/{name}.log").read_text()
    assert Path(f"results/sweep/{name}/Quiz.onnx").is_file()
    assert len(list(Path(f"results/sweep/{name}/Quiz").glob("*-[0-9]*.onnx"))) == 5
    assert "ray_address" not in Path("results/sweep/best.yaml").read_text()

    Path("old/tiltyard").mkdir(parents=True)
    Path("old/tiltyard/__init__.py").write_text("__version__ = '0.0.1'")
    cluster.add(2, PYTHONPATH=str(Path("old").absolute()))
    said = failure(cluster.head, "--env=ball", "--ray-cpus=2")
    assert re.match(r"\[ERROR\] On node 10.77.0.4 .*: It has Tiltyard 0.0.1, and the", said)
