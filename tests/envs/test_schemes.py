"""The table of `--env` schemes."""

from contextlib import closing
from pathlib import Path

import pytest

import tiltyard
from tiltyard.config.load import load
from tiltyard.envs import schemes
from tiltyard.envs.sources import open_games

from support import small
from support.toy_scheme import Toy


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setattr(schemes, "SCHEMES", [Toy, *schemes.SCHEMES])


@pytest.mark.parametrize("copies", [1, 2], ids=["in this process", "in subprocesses"])
def test_one_entry_adds_a_scheme(toy, copies):
    options = load(None, {"env": "toy:Top", "num_envs": copies, "seed": 5})
    observed = {}
    with closing(open_games(options, None, Path())) as games:
        while len(observed) < copies:
            for report in games.receive():
                observed[report.game] = report.decisions["Top?team=0"].obs[0].item()
    assert observed == {game: 5 + game for game in range(copies)}


def test_an_added_scheme_is_trained(toy):
    assert tiltyard.train(small(20), env="toy:Top").behaviors["Top"].model.is_file()


@pytest.mark.parametrize(
    ("name", "scheme", "rest"),
    [
        (None, "Editor", ""),
        ("ball", "BuiltIn", "tiltyard.games.ball:make"),
        ("gym:Taxi", "Gym", "Taxi"),
        ("gym:mine:Task-v0", "Gym", "mine:Task-v0"),
        ("pettingzoo:mine", "PettingZoo", "mine"),
        ("mine:make", "UserCode", "mine:make"),
        ("games/a.py", "UserCode", "games/a.py"),
        ("C:Game", "Build", "C:Game"),
        ("builds/ball", "Build", "builds/ball"),
    ],
)
def test_a_name_belongs_to_the_first_scheme_that_matches(name, scheme, rest):
    parsed = schemes.parse(name)
    assert (type(parsed).__name__, parsed.name) == (scheme, rest)
