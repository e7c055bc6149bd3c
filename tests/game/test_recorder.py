"""The `.demo` files that games record."""

import io
import json
import subprocess
from pathlib import Path

import numpy as np
from google.protobuf import proto
from hypothesis import given
from hypothesis import strategies as st

from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions
from tiltyard.game import Academy, DemoRecorder
from tiltyard.game.policies import AgentInfo, as_steps
from tiltyard.games import grid
from tiltyard.wire.demo import DemoWriter

from support import SHARED, command, needs_shared
from support.agents import Diarist
from support.client import TYPED


def read(data, steps=None):
    file = io.BytesIO(data)
    meta = proto.parse_length_prefixed(TYPED.DemonstrationMeta, file)
    assert file.tell() <= 33
    file.seek(33)
    brain = proto.parse_length_prefixed(TYPED.BrainParameters, file)
    count = meta.number_steps if steps is None else steps
    return (
        meta,
        brain,
        [proto.parse_length_prefixed(TYPED.AgentInfoActionPair, file) for _ in range(count)],
        file.read(),
    )


def summary(path, steps=None):
    """(observation, action, done) for each record."""
    return [
        (
            p.agent_info.observations[0].float_data.data[0],
            p.action_info.continuous_actions[0],
            p.agent_info.done,
        )
        for p in read(path.read_bytes(), steps)[2]
    ]


class Kept(io.BytesIO):
    def close(self):
        pass


@needs_shared
def test_a_file_recorded_by_unity_is_written_again_byte_for_byte():
    original = (SHARED / "corpus/demos/push_button.demo").read_bytes()
    meta, brain, pairs, _ = read(original)
    spec = BehaviorSpec((ObservationSpec((4,), "VectorSensor_size4"),), ActionSpec(0, (3, 3, 2)))
    writer = DemoWriter(file := Kept(), meta.demonstration_name, brain.brain_name, spec)
    for pair in pairs:
        info, action = pair.agent_info, pair.action_info
        obs = [info.observations[0].float_data.data]
        record = AgentInfo(info.id, obs, info.reward, [True] * 8, info.max_step_reached, 0, 0)
        writer.write(
            as_steps(spec, [record]),
            info.done,
            Actions(np.zeros(0), np.array(action.discrete_actions)),
        )
    writer.close()
    assert file.getvalue() == original


@given(st.integers(0, 2**31 - 1), st.integers(0, 2**31 - 2))
def test_the_header_never_runs_into_the_behavior(steps, episodes):
    spec = BehaviorSpec((), ActionSpec(1))
    writer = DemoWriter(file := Kept(), "sixteen letters!", "A?team=0", spec)
    writer.steps, writer._episodes, writer._reward = steps, episodes, 1.0
    writer.close()
    meta, brain, _, _ = read(file.getvalue(), steps=0)
    assert (meta.number_steps, brain.brain_name) == (steps, "A?team=0")


def test_each_record_holds_the_action_that_led_to_it_and_episodes_stay_whole():
    recorder = DemoRecorder("My_demo: the first try")
    with Academy() as academy:
        agent = academy.add(Diarist(recorder=recorder, max_step=2))
        academy.step()
        recorder.recording = False
        academy.run(steps=2)
        recorder.recording = True
        assert summary(recorder.path, steps=3) == [
            (0, 0, False),
            (1, 1, False),
            (2, 1, True),
        ]  # unclosed
        academy.run(steps=2)
        academy.reset()
        academy.step()
        agent.disable()
    assert recorder.path == Path("Demonstrations/Mydemo the first.demo")
    assert summary(recorder.path)[3:] == [(0, 0, False), (1, 1, True)] * 2


def test_no_file_is_overwritten_and_the_limit_closes_it():
    recorders = [DemoRecorder(max_steps=3) for _ in range(3)]
    academy = Academy()
    for recorder in recorders:
        academy.add(Diarist(recorder=recorder))
    academy.run(steps=5)
    assert [(r.path.name, r.closed, len(summary(r.path))) for r in recorders] == [
        (name, True, 3) for name in ("A.demo", "A_0.demo", "A_1.demo")
    ]


def test_mlagents_loads_our_demonstrations(peer_python, port):
    assert command("host", "line-solver", "--mlagents-port", port, "--steps", 10**6).returncode == 0
    with Academy() as academy:
        seeker = grid.make(academy)
        seeker.recorder = DemoRecorder()
        academy.run(steps=20)
        last_image = seeker.last_observations["CameraSensor"]
        seeker.end_episode()
    script = (
        "import json, sys; from mlagents.trainers.demo_loader import demo_to_buffer\n"
        "from mlagents.trainers.buffer import BufferKey as K\n"
        "spec, rows = demo_to_buffer(sys.argv[1], 1)\n"
        "print(json.dumps([[s.shape for s in spec.observation_specs], list(spec.action_spec),\n"
        "    rows.num_experiences, float(sum(rows[K.ENVIRONMENT_REWARDS]))]))"
    )

    def load(name):
        return json.loads(
            subprocess.check_output([peer_python, "-c", script, f"Demonstrations/{name}.demo"])
        )

    shapes, actions, count, reward = load("Line")
    assert (shapes, actions, count, round(reward, 3)) == ([[1]], [1, []], 599, 95)
    assert load("Grid")[:2] == [[list(last_image.shape), [2]], [0, [4]]]
