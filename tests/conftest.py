import os
import socket

import pytest
from hypothesis import settings

from tiltyard.envs import unity
from tiltyard.games import GAMES

from support.client import Editor

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Runs write to `results` under the working folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def editor(port, monkeypatch):
    """Call it with a scene, to press Play as soon as a trainer listens."""
    monkeypatch.setattr(unity, "EDITOR_PORT", port)
    editors = []

    def play(scene, **options):
        editors.append(Editor(port, scene, **options))
        return editors[-1]

    yield play
    for each in editors:
        each.join()


@pytest.fixture
def local(monkeypatch):
    """Call it with a game's factory, to get a name for `env`."""

    def register(make):
        monkeypatch.setitem(GAMES, "test-game", make)
        return "test-game"

    return register


@pytest.fixture
def peer_python():
    if not (python := os.environ.get("PROBE_PYTHON")):
        pytest.skip(
            "PROBE_PYTHON does not name a Python with mlagents 1.1.0 (.ci/run installs one)"
        )
    return python
