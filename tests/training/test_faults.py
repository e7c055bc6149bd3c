"""Real trainers that are killed, signalled, and left without disk."""

import contextlib
import math
import multiprocessing
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import onnxruntime
import psutil
import pytest

import tiltyard
from tiltyard import TiltyardError
from tiltyard.checkpoints import checkpoint
from tiltyard.checkpoints.folder import checkpoints

from support import (
    SCRIPT,
    TILTYARD,
    free_ports,
    is_gone,
    killed,
    launcher,
    posix_only,
    small,
    snapshot,
    write,
)

pytestmark = [pytest.mark.faults, posix_only]
RUN = Path("results/ppo")
ENDLESS = small(10**12, summary_freq=500)
STUCK = """\
import time
from tiltyard.game import Agent, Behavior

class Dot(Agent):
    def collect_observations(self, sensor):
        sensor.add(0)
        if self.academy.step_count > 400:
            print("stuck", flush=True)
            time.sleep(600)

def make(academy):
    academy.add(Dot(Behavior("Dot", observations=1, continuous=1), max_step=2))
"""


@contextlib.contextmanager
def trainer(config, *flags):
    line = [*TILTYARD, "train", write(config), "--base-port", *map(str, [free_ports(), *flags])]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with psutil.Popen(line, **pipes, text=True, start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def until(process, text):
    return next(line for line in process.stdout if text in line)


def assert_all_go(family):
    deadline = time.monotonic() + 30
    while not all(is_gone(member.pid) for member in family):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def steps_saved(behavior):
    """Reading checks each."""
    return [checkpoint.read(path).step for path in checkpoints(RUN / behavior)]


@pytest.mark.lengthy
def test_a_kill_at_every_stage_of_a_save_leaves_that_save_or_the_one_before(capsys):
    hyper = {"save_replay_buffer": True, "buffer_init_steps": 10**6, "buffer_size": 5000}
    config = small(100, hyper, trainer_type="sac", keep_checkpoints=1)
    flags = {"env": "ball", "resume": True}
    tiltyard.train(config, env="ball")
    Path("results").rename("before")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["tiltyard.training.loop", "support.killed"]
    )  # JAX is not started

    def life(stage):
        shutil.rmtree("results", ignore_errors=True)
        shutil.copytree("before", "results")
        process = context.Process(
            target=killed.train, args=(stage, config, flags | {"max_steps": 200})
        )
        process.start()
        process.join()
        return process.exitcode

    assert life(math.inf) == 0
    stages = Path("stages.txt").read_text().splitlines()
    committed = stages.index("os.rename Ball-204.safetensors.partial")
    assert {"open last_replay_buffer.npz.partial", "os.remove Ball-108.safetensors"} <= {*stages}
    for stage in range(len(stages)):
        assert life(stage) == -signal.SIGKILL
        onnxruntime.InferenceSession(RUN / "Ball.onnx")
        capsys.readouterr()
        expected = 204 if stage > committed else 108
        assert tiltyard.train(config, **flags).behaviors["Ball"].steps == expected
        said = capsys.readouterr().out
        assert said.count("WARNING") == said.count("already passed max_steps")
        assert np.load(RUN / "Ball/last_replay_buffer.npz")["decisions"] == expected
        assert steps_saved("Ball") == [expected]
        assert not list(RUN.rglob("*.partial"))


@pytest.mark.parametrize(
    ("sent", "game"), [("SIGINT", "workers"), ("SIGTERM", "players"), ("SIGHUP", "players")]
)
def test_a_signal_saves_exports_and_ends_the_games(sent, game, request):
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under `nohup` it is ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, inherited))
    env, name = ("ball", "Ball") if game == "workers" else (launcher("player.py"), "Walk")
    with trainer(ENDLESS, "--env", env, "--num-envs", 2) as process:
        until(process, "Step: 1000")
        family = process.children(recursive=True)
        os.killpg(process.pid, signal.Signals[sent])  # as a terminal does
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (0, "")
    assert "Interrupted." in output
    assert steps_saved(name)[-1] >= 1000
    onnxruntime.InferenceSession(RUN / f"{name}.onnx")
    assert_all_go(family)


@pytest.mark.parametrize("game", ["workers", "players"])
def test_not_even_a_game_that_hangs_outlives_kill_9(game):
    Path("stuck.py").write_text(STUCK)
    env = (
        ["stuck.py"] if game == "workers" else [launcher("player.py"), "--env-args", "--fault=hang"]
    )
    with trainer(small(10**12, summary_freq=328), "--num-envs", 2, "--env", *env) as process:
        until(process, "stuck" if game == "workers" else "Step: 328")
        family = process.children(recursive=True)
        process.kill()
        process.wait()
        socket.create_server(("127.0.0.1", free_ports())).close()
        assert len(family) > 2
        assert_all_go(family)


def test_a_second_trainer_is_refused_and_the_clock_saves_for_a_kill():
    with trainer(ENDLESS, "--env", "ball", "--checkpoint-seconds", 0.2) as process:
        for _ in range(4):
            exported = int(re.search(r"Ball-(\d+)", until(process, "Exported"))[1])
        process.suspend()
        os.waitpid(process.pid, os.WUNTRACED)  # until all of its threads have stopped
        before = snapshot(RUN)
        for flag in ("resume", "force"):
            with pytest.raises(TiltyardError, match="Another trainer is using"):
                tiltyard.train(small(), env="ball", **{flag: True})
        assert snapshot(RUN) == before
    assert len(steps_saved("Ball")) <= 3  # they do not pile up
    assert tiltyard.train(small(), env="ball", resume=True).behaviors["Ball"].steps >= exported


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="limits another's file size")
@pytest.mark.parametrize("room_is_made", [True, False])
def test_a_full_disk_keeps_the_last_checkpoint_and_training_goes_on(room_is_made):
    config = small(10**12, summary_freq=500, checkpoint_interval=2000, keep_checkpoints=1)
    with trainer(config, "--env", "ball") as process:
        until(process, "Exported")
        usual = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (1000, usual[1]))
        for _ in range(2):
            assert "What was saved before is untouched" in until(process, "failed")
        last_good = steps_saved("Ball")[-1]
        if room_is_made:
            process.rlimit(psutil.RLIMIT_FSIZE, usual)
        process.terminate()
        _, errors = process.communicate(timeout=60)
    assert "Traceback" not in errors
    assert process.returncode == (not room_is_made)
    assert errors.startswith("[ERROR] Cannot write") != room_is_made
    assert (steps_saved("Ball")[-1] > last_good) == room_is_made
    onnxruntime.InferenceSession(RUN / "Ball.onnx")
    assert not list(RUN.rglob("*.partial"))


@pytest.mark.parametrize("game", ["workers", "players"])
@pytest.mark.lengthy
def test_one_seed_gives_one_model_from_several_games(game):
    """Each game takes a random time over each step."""
    Path("g.py").write_text(
        "import random, time\nfrom tiltyard.core.user_code import load\n"
        "from tiltyard.games import GAMES\n\ndef make(academy):\n"
        "    academy.on_post_step(lambda: time.sleep(random.random() / 500))\n"
        "    return load(GAMES['ball'].make)(academy)\n"
    )
    flags = {"env": "g.py", "num_envs": 3, "seed": 4, "base_port": free_ports()}
    if game == "players":
        flags |= {"env": str(SCRIPT), "env_args": ["host", "g.py"]}
    first, second = (
        tiltyard.train(small(4000, network={"normalize": True}), run_id=name, **flags)
        for name in "ab"
    )
    assert first.behaviors["Ball"].model.read_bytes() == second.behaviors["Ball"].model.read_bytes()
