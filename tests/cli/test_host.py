"""Python games as players, over gRPC."""

import contextlib
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from score_games import at_random

import tiltyard
from tiltyard import TiltyardError
from tiltyard.config.load import load
from tiltyard.core import user_code
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Report, Sampler, Steps
from tiltyard.envs.sources import open_games
from tiltyard.envs.unity import unity_games
from tiltyard.game import Academy
from tiltyard.games import GAMES, ball
from tiltyard.wire import records, replies, requests

from support import ISOLATED, SCRIPT, command, free_ports, posix_only, small
from support.agents import KEY, Diarist, assert_same_reports

SENSORS = st.one_of(
    st.builds(
        ObservationSpec,
        st.lists(st.integers(1, 4), min_size=1, max_size=3).map(tuple),
        goal=st.booleans(),
    ),
    st.builds(
        ObservationSpec,
        st.tuples(st.integers(1, 7), st.just(2), st.just(3)),
        as_bytes=st.just(True),
    ),
)
ACTIONS = st.builds(
    ActionSpec, st.integers(0, 2), st.lists(st.integers(1, 3), max_size=2).map(tuple)
)


@given(st.lists(SENSORS, max_size=3), ACTIONS, st.integers(1, 3), st.booleans(), st.integers(0, 99))
def test_any_report_and_its_answer_survive_the_wire(sensors, actions, n, channels_first, seed):
    rng, spec = np.random.default_rng(seed), BehaviorSpec(tuple(sensors), actions)

    def steps(ended):
        numbers = lambda kind, *shape: rng.uniform(0, 256, (n, *shape)).astype(kind)  # noqa: E731
        obs = tuple(numbers(s.dtype, *s.shape) for s in sensors)
        action_mask, interrupted = (
            rng.random((n, actions.choices)) < 0.5,
            ended & (rng.random(n) < 0.5),
        )
        return Steps(
            numbers("i4"),
            obs,
            numbers("f4"),
            action_mask,
            interrupted,
            numbers("i4"),
            numbers("f4"),
        )

    report = Report({KEY: spec}, {KEY: steps(False)}, {KEY: steps(True)})
    data = records.Encoder(records.WireFormat(channels_first)).encode(report).SerializeToString()
    greeting = requests.Greeting("1.5.0", replies.PACKAGE_VERSION if channels_first else "2.0.1")
    assert_same_reports(report, requests.Decoder(greeting).decode(requests.parse(data)))

    sent = Actions(
        rng.random((n, actions.continuous), "f4"), rng.integers(9, size=(n, len(actions.branches)))
    )
    reply = requests.parse(replies.step({KEY: sent}))
    np.testing.assert_equal(records.read_command(reply, {KEY: spec}).actions[KEY], sent)
    for action in reply.unity_input.rl_input.agent_actions[0].value.value:  # as before protocol 1.3
        action.ClearField("continuous_actions")
        action.ClearField("discrete_actions")
    np.testing.assert_equal(records.read_command(reply, {KEY: spec}).actions[KEY], sent)


def reports(**flags):
    """150 steps of random actions, with a sampled parameter and a reset on the way."""
    options, choose, seen = (
        load(None, {"seed": 11, "base_port": free_ports()} | flags),
        at_random(),
        [],
    )
    with contextlib.closing(open_games(options, None, Path("logs"), ())) as games:
        games.configure({"tiles": Sampler("uniform", (1, 7), 3)}, reset=True)
        while len(seen) < 150:
            for report in games.receive():
                if report.game == 0:
                    seen.append(report)
                    asking = report.decisions.items()
                    games.send(0, {k: choose(k, report.specs[k], s, None) for k, s in asking})
                else:
                    games.send(report.game, {})
                if len(seen) == 100 and report.game == 0:
                    games.configure({"tiles": Sampler("constant", (2.1,))}, reset=True)
    return seen


@pytest.mark.parametrize(
    "name", ["ball", "grid", "food", "sorter", "escape", "soccer", "line-several"]
)
@pytest.mark.lengthy
def test_in_process_in_a_worker_and_over_grpc_give_identical_steps(name):
    here = reports(env=name)
    assert sum(report.after_reset for report in here) == 2
    for there in (reports(env=SCRIPT, env_args=["host", name]), reports(env=name, num_envs=2)):
        for a, b in zip(here, there, strict=True):
            assert_same_reports(a, b)


def test_a_game_with_its_own_loop_trains_as_the_editor_does_and_then_plays_on(port, monkeypatch):
    monkeypatch.setattr(unity_games, "EDITOR_PORT", port)
    seen = {}

    def game():
        while not (academy := Academy(port=port)).connected:
            pass  # until the trainer listens
        with academy:
            agent = academy.add(Diarist(max_step=5))
            while academy.running:
                academy.step()
            agent.end_episode()
            academy.run(steps=9)
            academy.step()
            seen.update(seed=academy.seed, value=agent.value, connected=academy.connected)

    (thread := threading.Thread(target=game, daemon=True)).start()
    assert tiltyard.train(small(), seed=4).ended_by == "max_steps"
    thread.join(30)
    assert seen == {"seed": 4, "value": 1, "connected": False}


def test_a_hosted_games_crash_reaches_the_trainers_user():
    Path("bad.py").write_text("def make(academy):\n    academy.on_post_step(lambda: [][1])\n")
    flags = {"env_args": ["host", "bad.py"], "no_graphics": True, "base_port": free_ports()}
    with pytest.raises(TiltyardError, match=r"(?s)Player-0\.log.*IndexError.*bad\.py, line 2"):
        tiltyard.train(env=SCRIPT, **flags)


def test_with_no_trainer_it_says_so_once_and_plays_on(port):
    done = command(
        "host", "ball", "--mlagents-port", port, "-batchmode", "-nographics", "--steps", 30
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        f"[WARNING] No trainer is listening on port {port}. Playing on without one.",
        "[INFO] Ended after 30 steps.",
    ]


def mlagents_trains(peer_python, name, **changes):
    config = yaml.safe_load(GAMES[name].config.read_text())
    for behavior in config["behaviors"].values():
        behavior |= changes
    Path("c.yaml").write_text(yaml.safe_dump(config))
    line = [
        *ISOLATED,
        Path(peer_python).with_name("mlagents-learn"),
        "c.yaml",
        "--seed=1",
        "--no-graphics",
    ]
    line += [f"--env={SCRIPT}", "--env-args", "host", name]
    done = subprocess.run(line, capture_output=True, text=True, timeout=400, check=False)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    (model,) = Path("results/ppo").glob("*.onnx")
    return model


@posix_only
def test_mlagents_trains_hosted_ball_and_our_runner_plays_its_model(peer_python):
    model = mlagents_trains(peer_python, "ball", max_steps=50_000)
    with Academy() as academy:
        balls = ball.make(academy)
        balls.set_model(model)
        academy.run(steps=1000)
        assert balls.last_return.mean() > 90  # at random: 2


@posix_only
@pytest.mark.parametrize("name", ["grid", "sorter"])
def test_mlagents_reads_images_goals_and_buffers_and_its_models_fit(peer_python, name):
    model = mlagents_trains(peer_python, name, max_steps=300)
    with Academy() as academy:
        agent = user_code.load(GAMES[name].make)(academy)
        agent.set_model(model)
        academy.run(steps=60)
        assert agent.completed_episodes > 0
