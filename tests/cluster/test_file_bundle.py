"""What travels to the nodes of a cluster."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tiltyard import TiltyardError
from tiltyard.cluster import file_bundle, folder_transfer
from tiltyard.config.run import EnvSettings
from tiltyard.envs import objects, schemes
from tiltyard.games import ball

from support import posix_only


class FakeCluster:
    """As much of a `RayCluster` as packing needs."""

    address = "head:6379"

    def __init__(self, scratch):
        self.scratch, self.files, self.downloads = scratch, {}, 0

    def upload(self, file):
        self.files[file.name] = file.read_bytes()

    def download(self, name):
        self.downloads += 1
        data = self.files[name]
        return [data[start : start + 100] for start in range(0, len(data), 100)]


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch):
    node = tmp_path_factory.mktemp("node")
    monkeypatch.setattr(folder_transfer, "cache", lambda: node)
    monkeypatch.setattr(sys, "path", sys.path[:])
    return FakeCluster(tmp_path_factory.mktemp("scratch"))


def make(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.name, encoding="utf-8")


def travel(cluster, settings, in_use=None):
    home, packed = Path.cwd(), file_bundle.pack(settings, Path("results"), cluster)
    with ExitStack() as stack:
        names = packed.unpack(cluster.download, False, in_use or stack)
    there = Path.cwd()
    os.chdir(home)
    return file_bundle.renamed(settings, names), there


def listed(folder):
    return {p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file()}


@posix_only
def test_a_build_arrives_whole_and_once(cluster):
    wanted = {"My Gäme.x86_64", "My Gäme_Data/Managed/a.dll", "UnityPlayer.so"}
    make(*(f"b/{name}" for name in [*wanted, "G_BurstDebugInformation_DoNotShip/a", ".git/a"]))
    make("b/.DS_Store", "b/._My Gäme.x86_64", "b/My Gäme_Data/Thumbs.db", "b/desktop.ini")
    Path("b/My Gäme.x86_64").chmod(0o755)
    player = Path(travel(cluster, {"env_path": "b/My Gäme"})[0]["env_path"])
    assert player.is_relative_to(folder_transfer.cache())
    assert (listed(player.parent), player.read_text("utf-8")) == (wanted, "My Gäme.x86_64")
    assert os.access(player, os.X_OK)
    assert not os.access(player.with_name("UnityPlayer.so"), os.X_OK)
    cluster.downloads = 0
    assert travel(cluster, {"env_path": "b/My Gäme"})[0]["env_path"] == str(player)
    assert not cluster.downloads


def test_code_and_data_are_found_again_and_runs_and_environments_stay(cluster):
    make("game.py", "art/a.png", "results/old/a.onnx", "venv/pyvenv.cfg", "demos/a.demo")
    given = {"env_path": "game.py", "b": {"use": "./game.py:Net", "demo_path": "demos\\a.demo"}}
    settings, there = travel(cluster, given)
    assert listed(there) == {"game.py", "art/a.png", "demos/a.demo"}
    assert settings["env_path"] == f"{there / 'game.py'}:make"
    assert settings["b"]["use"] == f"{there / 'game.py'}:Net"
    assert listed(Path(settings["b"]["demo_path"]).parent) == {"a.demo"}


@pytest.mark.parametrize("name", ["mine.game:make", "gym:mine:Task-v0", "pettingzoo:mine.game"])
def test_a_module_travels_unless_it_is_installed(cluster, name):
    make("mine/__init__.py", "mine/game.py")
    settings, there = travel(cluster, {"env_path": name})
    assert (settings["env_path"], sys.path[-1]) == (name, str(there))
    assert listed(there) == {"mine/__init__.py", "mine/game.py"}
    for installed in ["ball", "gym:CartPole-v1", "numpy.random:rand", "tiltyard.games.ball:make"]:
        assert not file_bundle.pack({"env_path": installed}, Path(), cluster).archives


def test_a_node_keeps_what_is_in_use_and_a_few_more(cluster):
    with ExitStack() as running:
        games = []
        for version in range(7):
            make("game.py", f"{version}.txt")
            games.append(travel(cluster, {"env_path": "game.py"}, None if version else running)[1])
        assert [game.exists() for game in games] == [True, False, False, True, True, True, True]


def test_a_folder_that_is_too_full_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(file_bundle, "MAX_FILES", 2)
    make("game.py", "a", "b")
    with pytest.raises(TiltyardError, match="more than 2 files"):
        travel(cluster, {"env_path": "game.py"})


def test_a_game_that_is_an_object_travels_in_the_bundle(tmp_path):
    def make(academy):
        return ball.make(academy)

    make.__module__ = "__main__"  # as in a notebook
    cluster = FakeCluster(tmp_path)
    with objects.named(make) as name:
        bundle = file_bundle.pack({"env_path": name}, Path("results"), cluster)
    with ExitStack() as stack:
        names = bundle.unpack(cluster.download, False, stack)
        game = schemes.parse(names[name]).open_game(EnvSettings(), 1, 0, render=False)
        stack.callback(game.close)
        assert list(game.reset().decisions) == ["Ball?team=0"]
