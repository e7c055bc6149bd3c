import contextlib
import os
import socket

import jax
import platformdirs
import pytest
from hypothesis import settings

from tiltyard.envs.local import LocalGames
from tiltyard.envs.unity import unity_games
from tiltyard.training import devices, train

from support.agents import Driver
from support.client import Editor

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Compiling takes most of the tests' time, and each core already has a process.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
os.environ.update(PJRT_NPROC="1", OPENBLAS_NUM_THREADS="1")

if "PYTEST_XDIST_WORKER" in os.environ:  # the tests' programs would crowd out the user's own
    os.environ["XDG_CACHE_HOME"] = str(platformdirs.user_cache_path("tiltyard-tests"))


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="learn on the GPU, however small the work")


def pytest_configure(config):
    if not config.getoption("gpu"):
        jax.config.update("jax_platforms", "cpu")
        os.environ["JAX_PLATFORMS"] = "cpu"


@pytest.fixture(autouse=True)
def on_the_gpu(request, monkeypatch):
    if request.config.getoption("gpu") and not request.node.get_closest_marker("cpu"):
        assert devices.prepare("cuda").platform == "gpu"
        monkeypatch.setattr(devices, "_FOR_A_MINIBATCH", 0)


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
    monkeypatch.setattr(unity_games, "EDITOR_PORT", port)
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
        open_games = train.open_games

        def with_this_one(options, *rest):
            env = options.env_settings
            mine = env.env_path == "test-game"
            return LocalGames(make(env.seed)) if mine else open_games(options, *rest)

        monkeypatch.setattr(train, "open_games", with_this_one)
        return "test-game"

    return register


@pytest.fixture
def drive():
    """Call it with a `make` function, to play the trainer of that game."""
    with contextlib.ExitStack() as stack:
        yield lambda make, **options: stack.enter_context(Driver(make, **options))


def pytest_itemcollected(item):
    if {"peer_python", "old_python", "windows", "torch"} & set(item.fixturenames):
        item.add_marker("peer")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def old_python():
    if not (python := os.environ.get("OLD_GRPC_PYTHON")):
        pytest.skip("OLD_GRPC_PYTHON does not name a Python with grpcio 1.14 and unityagents 0.4.0")
    return python


@pytest.fixture
def peer_python():
    if not (python := os.environ.get("PROBE_PYTHON")):
        pytest.skip(
            "PROBE_PYTHON does not name a Python with mlagents 1.1.0 (.ci/run installs one)"
        )
    return python
