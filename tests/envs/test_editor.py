"""Whole runs against a scripted client that connects as the Unity Editor does."""

import contextlib
import socket
import struct
import threading
import time
from pathlib import Path
from uuid import UUID

import numpy as np
import onnxruntime
import psutil
import pytest

import tiltyard
from tiltyard import TiltyardError
from tiltyard.learn.algorithms.ppo import PPO
from tiltyard.side_channels import SideChannel, Writer
from tiltyard.wire import channels
from tiltyard.wire.framing import frame

from support import scalars, small
from support.client import Client, DismissedError, agent, brain, walk

RUN = Path("results/ppo")


def test_pressing_play_gives_a_model_and_dismisses_the_game(editor, capsys, port):
    game = editor(walk)
    result = tiltyard.train(small(), seed=7, num_areas=3, time_scale=5)
    game.join()
    assert game.dismissed
    assert (game.init.seed, game.init.num_areas, game.resets) == (7, 3, 1)
    assert (channels.ENGINE, struct.pack("<if", 2, 5)) in game.frames
    walker = result.behaviors["Walk"]
    assert (result.ended_by, walker.steps, walker.mean_reward) == ("max_steps", 604, 1)
    assert walker.model == RUN / "Walk.onnx"
    assert walker.model.is_file()
    assert f"Listening on port {port}" in capsys.readouterr().out


def test_agents_at_their_own_pace_get_their_own_actions_and_learn(editor):
    """Three teams of two behaviors. Each episode is one decision by an agent with a new id."""

    def scene(client):
        rng, owed, number = np.random.default_rng(0), [], 0
        described = {"Same?team=0": 1, "Same?team=1": 1, "Late?team=0": -1}
        signs = dict(described)
        for step in range(10**6):
            keys = [key for key in signs if key.startswith("Same") or step > 30]
            records = {key: [] for key in keys}
            for key, record, due in list(owed):
                if due == step:
                    records[key].append(record)
                    owed.remove((key, record, due))
            asking = {key: [] for key in keys}
            for key in keys:
                for cue in rng.choice([-1, 1], rng.integers(0, 12)):
                    asking[key].append((number := number + 1, cue))
                    records[key].append(agent(number, [cue]))
                rng.shuffle(records[key])
            fresh = [key for key in keys if records[key] and described.pop(key, None)]
            actions = client.step(records, [brain(key, branches=[2]) for key in fresh])
            for key in keys:
                cues = dict(asking[key])
                order = [record["id"] for record in records[key] if not record.get("done")]
                for who, action in zip(order, actions.get(key, []), strict=True):
                    reward = float((2 * action.discrete_actions[0] - 1) * cues[who] == signs[key])
                    ending = agent(who, [0], done=True, reward=reward)
                    owed.append((key, ending, step + rng.integers(1, 4)))

    editor(scene)
    result = tiltyard.train(small(6000), seed=1)
    assert list(result.behaviors) == ["Same", "Late"]
    for name, expected in [("Same", [0, 1]), ("Late", [1, 0])]:
        assert result.behaviors[name].mean_reward > 0.85
        feed = {"obs_0": np.float32([[-1], [1]]), "action_masks": np.ones((2, 2), np.float32)}
        session = onnxruntime.InferenceSession(result.behaviors[name].model)
        assert session.run(["deterministic_discrete_actions"], feed)[0].ravel().tolist() == expected


def test_a_game_of_protocol_1_0_trains(editor, capsys):
    def scene(client):
        old = [{"brain_name": "Old?team=0", "action_size_deprecated": [3, 2]}]
        for step in range(10**6):
            (action,) = client.step({"Old?team=0": [agent(0, [1])]}, old * (step == 0))[
                "Old?team=0"
            ]
            assert action.vector_actions_deprecated[0] in (0, 1, 2)
            assert action.vector_actions_deprecated[1] in (0, 1)

    editor(scene, protocol="1.0.0", package="1.0.8")
    assert tiltyard.train(small(300)).behaviors["Old"].model.is_file()
    output = capsys.readouterr().out
    assert "needs com.unity.ml-agents 2.0 or later" in output
    assert "No episode was completed since last summary. Training." in output


def test_steps_larger_than_4_mib(editor):
    editor(lambda client: walk(client, agents=40, size=30_000))
    config = small(100, {"buffer_size": 32}, time_horizon=1)
    assert tiltyard.train(config).behaviors["Walk"].steps == 120


@pytest.mark.parametrize("says_goodbye", [True, False])
def test_stopping_play_saves(editor, says_goodbye):
    def scene(client):
        walk(client, steps=20)
        if says_goodbye:
            client.quit()

    editor(scene)
    result = tiltyard.train(small())
    assert (result.ended_by, result.behaviors["Walk"].steps) == ("game_quit", 76)
    assert (RUN / "Walk/Walk-76.onnx").is_file()


@pytest.mark.parametrize("says_goodbye", [True, False])
def test_with_a_flag_stopping_play_saves_and_waits_for_it_again(editor, port, says_goodbye):
    saved = []

    def scene(client):
        walk(client, steps=20)
        with contextlib.suppress(DismissedError):
            if says_goodbye:
                client.quit()
        client.channel.close()
        time.sleep(2 * says_goodbye)  # longer than timeout_wait
        again = Client(port)
        again.connect()
        with contextlib.closing(again.channel), pytest.raises(DismissedError):
            walk(again)
        saved.extend(path.name for path in RUN.glob("Walk/*.onnx"))

    game = editor(scene)
    result = tiltyard.train(small(), wait_for_play=True, timeout_wait=1)
    game.join()
    assert (result.ended_by, result.behaviors["Walk"].mean_reward) == ("max_steps", 1)
    assert "Walk-76.onnx" in saved


@pytest.mark.lengthy
def test_time_spent_learning_is_not_held_against_the_game(editor, monkeypatch):
    """The game's next step is too large to arrive whole while the trainer is away."""
    update = PPO.update

    def slow(*arguments):
        time.sleep(4)
        return update(*arguments)

    monkeypatch.setattr(PPO, "update", slow)
    editor(lambda client: walk(client, agents=40, size=50_000))
    config = small(100, {"buffer_size": 64}, time_horizon=1)
    assert tiltyard.train(config, timeout_wait=3).ended_by == "max_steps"


def test_statistics_and_custom_channels(editor):
    custom = SideChannel(UUID(int=5))
    custom.send(Writer().string("hello"))

    def scene(client):
        for step in range(10**6):
            stats = [
                ("Mean", step % 2, 0),
                ("Last", step, 1),
                ("Sum", 2, 2),
                ("My Spread", step, 3),
            ]
            data = b"".join(
                frame(channels.STATS, bytes(Writer().string(tag).float32(value).int32(how)))
                for tag, value, how in stats
            )
            data += frame(custom.channel_id, b"back") * (step == 3)
            client.step({"A": [agent(0, [1])]}, [brain("A", 1)] * (step == 0), data)

    game = editor(scene)
    tiltyard.train(small(20), side_channels=[custom])
    assert custom.received == [b"back"]
    assert (custom.channel_id, b"\5\0\0\0hello") in game.frames
    logged = scalars(RUN / "A")
    assert [logged[tag][1] for tag in ("Mean", "Last", "Sum")] == [(20, 0.5), (20, 20), (20, 20)]
    assert {"My Spread", "My Spread_hist"} <= logged.keys()


def test_a_lesson_changes_the_parameter_resets_the_game_and_is_resumed(editor):
    criteria = {"behavior": "Walk", "threshold": 0.9, "min_lesson_length": 8, "require_reset": True}
    lessons = [{"name": "low", "value": 1, "completion_criteria": criteria}]
    lessons += [{"name": "high", "value": 2}]
    parameters = {"environment_parameters": {"wall": {"curriculum": lessons}}}

    def walls(game):
        sent = [payload for channel, payload in game.frames if channel == channels.PARAMETERS]
        return [struct.unpack("<f", payload[-4:])[0] for payload in sent]

    game = editor(walk)
    tiltyard.train(small() | parameters)
    game.join()
    assert (walls(game), game.resets) == ([1, 2], 2)
    assert scalars(RUN / "Walk")["Environment/Lesson Number/wall"] == [(300, 1), (600, 1)]
    game = editor(walk)
    tiltyard.train(small(900) | parameters, resume=True)
    assert (walls(game), game.resets) == ([2], 1)


def test_a_second_game_is_turned_away_and_the_first_goes_on(editor, port):
    def scene(client):
        walk(client, steps=3)
        intruder = Client(port)
        with pytest.raises(DismissedError):
            intruder.connect()
        with pytest.raises(DismissedError):
            intruder.quit()
        intruder.channel.close()
        idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(100)]
        for stranger, words in zip(idle[-2:], [b"GET / HTTP/1.1", b"{" * 2**21], strict=True):
            with contextlib.suppress(OSError):
                stranger.sendall(words)
        walk(client, steps=3)
        assert idle[0].recv(1) == b""  # the oldest have been dropped
        for stranger in idle:
            stranger.close()
        walk(client)

    editor(scene)
    assert tiltyard.train(small()).ended_by == "max_steps"


@pytest.mark.parametrize(
    ("host", "allowed"), [(None, {"127.0.0.1", "::1"}), ("127.0.0.1", {"127.0.0.1"})]
)
def test_it_listens_on_loopback_or_where_it_is_told(editor, port, host, allowed):
    listening = set()

    def scene(client):
        sockets = psutil.Process().net_connections()
        listening.update(
            s.laddr.ip for s in sockets if s.status == "LISTEN" and s.laddr.port == port
        )
        walk(client)

    editor(scene)
    tiltyard.train(small(10), host=host)
    assert {"127.0.0.1"} <= listening <= allowed


def test_a_configured_behavior_that_never_appears_is_named(editor, capsys):
    editor(walk)
    settings = small()["default_settings"]
    tiltyard.train({"behaviors": {"Walk": settings, "Fly": {"trainer_type": "sac"}}})
    warning = "'Fly' in the configuration never appeared, and was not trained. The game has 'Walk'."
    assert warning in capsys.readouterr().out


def silent(client):
    time.sleep(3)


def empty_steps(client):
    while True:
        client.step({})


def once(records, *brains):
    return lambda client: client.step(records, brains)


CAMERA = {"observations": [{"name": "Cam", "shape": [1, 1, 1], "float_data": {"data": [1]}}]}
HUGE = {"observations": [{"shape": [3, 60_000, 60_000], "compression_type": 1}]}


@pytest.mark.parametrize(
    ("scene", "options", "message"),
    [
        (walk, {"protocol": "2.0.0"}, "protocol version 2.0.0 .* speaks 1.0.0 to 1.5.0"),
        (walk, {"protocol": "0.15.0"}, "protocol version 0.15.0"),
        (silent, {}, "connected, but went 2 s without any agent asking .* Decision Requester"),
        (empty_steps, {}, "connected, but went 2 s without any agent asking"),
        (Client.quit, {}, "quit without any agent asking"),
        (lambda c: walk(c, key="Walker?team=0"), {}, "'Walker', but .* only 'Walk'. Rename"),
        (
            once({"Walk": [CAMERA]}, brain("Walk", 1)),
            {},
            r"'Walk' cannot start: the image 'Cam' is 1x1",
        ),
        (once({"Walk": [agent(0, [1])]}, brain("Walk")), {}, "'Walk' has no actions"),
        (once({"Walk": [agent(0, [1])]}, brain("Walk", 10**9)), {}, "actions, and the limit is"),
        (once({"Walk": [HUGE]}, brain("Walk", 1)), {}, "observed values, and the limit is"),
        (once({"Walk": [agent(0, [])]}, brain("Walk", 1)), {}, "'Walk' observes nothing"),
        (
            once(
                {"Walk?team=0": [agent(0, [1])], "Walk?team=1": [agent(1, [1, 2])]},
                *(brain(f"Walk?team={team}", 1) for team in (0, 1)),
            ),
            {},
            r"'Walk\?team=1' has observations \[\[2\]\].* have observations \[\[1\]\]",
        ),
    ],
)
def test_a_game_that_does_not_fit_is_explained_and_nothing_is_written(
    editor, scene, options, message
):
    editor(scene, **options)
    with pytest.raises(TiltyardError, match=message):
        tiltyard.train({"behaviors": {"Walk": {}}}, timeout_wait=2)
    assert not RUN.exists()


def test_nobody_pressing_play_and_a_busy_port(editor, port):
    threads = threading.active_count()
    with pytest.raises(TiltyardError, match=f"did not connect to port {port} within 1 s"):
        tiltyard.train(timeout_wait=1)
    with socket.create_server(("127.0.0.1", port)), pytest.raises(TiltyardError) as raised:
        tiltyard.train()
    assert f"Port {port} is in use" in str(raised.value)
    assert threading.active_count() <= threads
