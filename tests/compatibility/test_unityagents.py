"""Builds of 2017 and 2018: through the brain API, and trained."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiltyard
from tiltyard.envs.legacy import is_old_build
from tiltyard.wire.legacy import api2
from unityagents import UnityActionException, UnityEnvironment, UnityEnvironmentException

from support import ISOLATED, SUPPORT, free_ports, posix_only, small

LESSONS = {
    "measure": "reward",
    "thresholds": [0.5],
    "min_lesson_length": 1,
    "signal_smoothing": True,
}
LESSONS["parameters"] = {"prize": [2, 3]}


def player(*arguments):
    line = shlex.join([sys.executable, str(SUPPORT / "old_player.py"), *arguments])
    Path("Quiz.x86_64").write_text(f'#!/bin/sh\nexec {line} "$@"\n')
    Path("Quiz.x86_64").chmod(0o755)
    Path("Cue.json").write_text(json.dumps(LESSONS, indent="\t"))
    return "Quiz.x86_64"


@posix_only
def test_the_real_unityagents_accepts_the_api4_player_and_sees_what_we_see(old_python):
    script = [SUPPORT / "through_unityagents.py", player(), str(free_ports()), "Cue.json"]
    ours, theirs = (
        json.loads(subprocess.check_output([*ISOLATED, p, *script]))
        for p in (sys.executable, old_python)
    )
    assert ours[-1] == [1, {"prize": 3}]
    assert ours == theirs


@posix_only
@pytest.mark.parametrize("delivery", ["split", "joined"])
def test_a_script_of_2017(delivery):
    env = UnityEnvironment(
        player("--api2", delivery), base_port=free_ports(), curriculum="Cue.json"
    )
    brain = env.brains["Cue"]
    assert (brain.state_space_size, brain.action_space_type, brain.memory_space_size) == (
        2,
        "discrete",
        1,
    )
    with pytest.raises(UnityActionException, match="reset"):
        env.step([0, 0, 0])
    with pytest.raises(UnityEnvironmentException, match="no reset parameter 'price'"):
        env.reset(config={"price": 1})
    info = env.reset(train_mode=True, progress=0.9)["Cue"]
    assert info.states[:, 0].tolist() == [0.1] * 3
    cues = info.states[:, 1] > 0
    assert info.observations[0][:, 23, 19].tolist() == [
        [200 * c / 255, 10 / 255, 31 / 255] for c in cues
    ]
    with pytest.raises(UnityActionException, match="needs 3 numbers"):
        env.step([0, 0])
    info = env.step(cues, [1, 2, 3], {"Cue": np.full((3, 1), 0.5)})["Cue"]
    assert (info.rewards, info.local_done, info.agents) == ([2] * 3, [True] * 3, [11, -5, 7])
    assert info.memories.tolist() == [[1.5], [2.5], [3.5]]
    while not env.global_done:
        env.step(action=[0, 1, 0])
    env.reset(True, None, 0.9)
    assert env._curriculum.get_lesson_number() == 1
    env.close()


@given(st.lists(st.binary(max_size=9), max_size=4), st.booleans(), st.lists(st.integers(1, 9)))
def test_api2_survives_any_way_of_splitting_and_joining(frames, over, cuts):
    state = b"".join(len(f).to_bytes(4, "little") + f for f in frames) + str(over).encode()
    connection, sizes = api2.Connection(), iter(cuts)

    def deliver(data):
        requests = []
        while data:
            size = next(sizes, len(data))
            requests += connection.receive(data[:size])
            data = data[size:]
        return [request for _, request in requests]

    assert deliver(b'{"a": {"b": "}"}}') == [b'{"a": {"b": "}"}}']
    connection.reply(0, b"STEP {}")
    assert deliver(b"STEPPING" + state) == [state]
    assert list(api2._frames(state)) == frames
    assert connection.output == b"STEP{}" + b"RECEIVED" * len(frames)


@posix_only
@pytest.mark.parametrize("protocol", [[], ["--api2", "joined"]], ids=["API-4", "API-2"])
@pytest.mark.lengthy
def test_an_old_build_is_trained_with_its_old_curriculum(protocol):
    hyper = {"buffer_size": 128, "learning_rate": 1e-3, "beta": 0.05}
    hyper["learning_rate_schedule"] = "constant"
    config = small(2000, hyper, {"hidden_units": 32}, reward_signals={"extrinsic": {"gamma": 0}})
    result = tiltyard.train(
        config, env=player(*protocol), curriculum="Cue.json", base_port=free_ports(), seed=1
    )
    assert result.behaviors["Cue"].mean_reward > 0.9 * 3


def test_a_build_shows_its_age_by_its_code():
    assert is_old_build(Path("Banana.exe")) is None
    (code := Path("Banana_Data/Managed/Assembly-CSharp.dll")).parent.mkdir(parents=True)
    assert is_old_build(Path("Banana.exe")) is False
    code.write_bytes(b"MZ\0" + "API-4".encode("utf-16-le"))
    assert is_old_build(Path("Banana.exe"))
