"""What a run says of its time."""

import re

import pytest

import tiltyard
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.run import EnvSettings
from tiltyard.metrics import advice

from support import small
from support.client import agent, brain


def test_a_run_ends_by_saying_where_its_time_went(editor, capsys):
    def scene(client):
        for step in range(10**6):
            client.step({"A": [agent(0, [1])]}, [brain("A", 1)] * (step == 0))

    editor(scene)
    tiltyard.train(small(20))
    said = capsys.readouterr().out
    shares = re.search(
        r"21 steps took .*: game (.+)%, acting (.+)%, learning (.+)%, saving (.+)%", said
    )
    assert sum(map(int, shares.groups())) == pytest.approx(100, abs=2)
    assert "To go faster, " in said


@pytest.mark.parametrize(
    ("largest", "agents", "env", "settings", "expected"),
    [
        ("game", 1, None, {}, ["--trainer auto", "only 1 decide", "build a player"]),
        ("game", 40, "Game", {"trainer_type": "auto"}, ["--num-envs"]),
        ("game", 40, None, {"self_play": {}}, ["--trainer auto", "build a player"]),
        ("game", 40, None, {"trainer_type": "poca"}, ["build a player"]),
        ("game", 1, "gym:A", {"trainer_type": "auto"}, ["--num-envs"]),
        ("acting", 2, "ball", {}, ["more agents"]),
        ("acting", 200, "ball", {}, ["smaller network"]),
        ("learning", 12, "ball", {}, ["threaded", "batch_size", "smaller network"]),
        ("learning", 12, "ball", {"trainer_type": "auto"}, ["steps_per_update", "smaller network"]),
    ],
)
def test_the_remedies_are_for_the_largest_part(
    monkeypatch, largest, agents, env, settings, expected
):
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    seconds = {"game": 1, "acting": 1, "learning": 1} | {largest: 2}
    trained = [BehaviorSettings.model_validate(settings)]
    remedies = advice.remedies(seconds, agents, EnvSettings(env_path=env), trained)
    assert all(words in remedy for words, remedy in zip(expected, remedies, strict=True))
