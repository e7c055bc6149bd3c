"""Launched players, as real processes."""

import json
import re
from pathlib import Path

import pytest

import tiltyard
from tiltyard import TiltyardError
from tiltyard.config.run import EnvSettings
from tiltyard.envs.restarts import RestartBudget
from tiltyard.envs.unity import unity_games
from tiltyard.envs.unity.player import find_player

from support import free_ports, is_gone, launcher, posix_only, small

LEFT_BEHIND = [".DS_Store", "._zoo", "Thumbs.db", "desktop.ini"]


@pytest.fixture
def train(monkeypatch):
    monkeypatch.setattr(unity_games, "_EXIT_S", 2)  # for one that hangs
    launcher("player.py", "My Builds/Game v1.2.x86_64")

    def run(max_steps=600, **flags):
        # Below the range that the system hands out for outgoing connections.
        return tiltyard.train(
            small(max_steps), env="My Builds/Game v1.2", base_port=free_ports(), **flags
        )

    yield run
    for log in Path("results/ppo/run_logs").glob("Player-*.log"):
        assert all(is_gone(life["pid"]) for life in lives(int(log.stem[-1])))


def lives(player):
    lines = Path(f"results/ppo/run_logs/Player-{player}.log").read_text().splitlines()
    return [json.loads(line) for line in lines]


@posix_only
def test_each_player_gets_its_port_seed_log_and_arguments(train):
    result = train(20_000, num_envs=2, seed=10, no_graphics_monitor=True, env_args=["a b", "$HOME"])
    assert result.behaviors["Walk"].mean_reward == 1
    for player, graphics in enumerate([[], ["-nographics", "-batchmode"]]):
        (life,) = lives(player)
        log = str(Path(f"results/ppo/run_logs/Player-{player}.log").absolute())
        port = ["--mlagents-port", str(free_ports() + player)]
        assert life["argv"] == [*graphics, *port, "-logFile", log, "a b", "$HOME"]
        assert life["seed"] == 10 + player


@posix_only
@pytest.mark.parametrize(
    ("fault", "told"), [("crash", "crashed with status 7"), ("hang", "sent nothing")]
)
def test_a_failed_player_is_restarted_with_its_settings(train, capsys, fault, told):
    result = train(env_args=["--fault", fault, "--once"], timeout_wait=5)
    assert (result.ended_by, result.behaviors["Walk"].mean_reward) == ("max_steps", 1)
    assert [life["frames"] for life in lives(0)] == [5, 5]
    assert re.search(f'(?s)Player 0 {told}.*Player-0.log, ends.*"argv"', capsys.readouterr().out)


@posix_only
@pytest.mark.parametrize("seed", [-1, 1], ids=["in any order", "in turns"])
def test_the_others_go_on_while_one_hangs(train, capsys, seed):
    """Only the first player hangs, after 168 steps, and it is never given up on."""
    faults = ["--fault", "hang", "--only-port", str(free_ports())]
    assert train(3000, num_envs=2, seed=seed, env_args=faults).ended_by == "max_steps"
    assert [len(lives(player)) for player in (0, 1)] == [1, 1]
    assert ("may not give the same model" in capsys.readouterr().out) == (seed == 1)


@posix_only
def test_past_the_restart_limit_the_run_is_saved_and_the_log_shown(train):
    with pytest.raises(
        TiltyardError, match=r'(?s)restarts-rate-limit-n is 1 .*Player-0.log.*"argv"'
    ):
        train(env_args=["--fault", "crash"])
    assert Path("results/ppo/Walk/Walk-328.onnx").is_file()


@posix_only
def test_a_player_that_cannot_start_says_why_and_does_not_block_the_next_try(train):
    with pytest.raises(TiltyardError, match=r"(?s)before it connected.*libgame\.so is missing"):
        train(env_args=["--fault", "no-start"])
    assert not Path("results").exists()
    Path("results/ppo/run_logs").mkdir(parents=True)
    Path("results/ppo/run_logs/Player-0.log").touch()
    assert train(10).ended_by == "max_steps"


@posix_only
def test_a_player_without_permission_to_run():
    Path("Game.x86_64").touch()
    with pytest.raises(TiltyardError, match=r"chmod \+x"):
        tiltyard.train(env="Game", base_port=free_ports())


@pytest.mark.parametrize(
    ("platform", "files", "names"),
    [
        ("linux", ["b/G.x86_64", "b/G.x86"], ["b/G", "b/G.exe", " b/G.x86_64 ", "b"]),
        ("linux", ["my.apps/G"], ["my.apps/G"]),
        ("win32", ["b/G.exe", "b/UnityCrashHandler64.exe"], ["b/G", "b/G.exe", "b"]),
        ("win32", ["b/Zoo.exe", "b/UnityCrashHandler64.exe"], ["b"]),
        ("darwin", ["G.app/Contents/MacOS/G", "G.app/Contents/MacOS/A"], ["G", "G.app", "G.app/"]),
        ("darwin", ["G.app/Contents/MacOS/Product"], ["G"]),
        ("darwin", [f"G.app/Contents/MacOS/{name}" for name in ["zoo", *LEFT_BEHIND]], ["G"]),
        ("win32", ["b/G.exe", "b/._G.exe"], ["b"]),
        ("linux", ["b/G.x86_64", "b/._G.x86_64"], ["b"]),
    ],
)
def test_a_player_is_found_as_people_name_it(platform, files, names):
    for file in map(Path, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert {find_player(name, platform) for name in names} == {Path(files[0]).absolute()}
    assert find_player("missing", platform) is None


@posix_only
def test_in_an_app_the_file_that_can_run_is_the_player():
    folder = Path("G.app/Contents/MacOS").absolute()
    folder.mkdir(parents=True)
    (folder / ".DS_Store").touch(0o755)  # as on a drive that has no permissions
    assert find_player("G", "darwin") is None
    (folder / "Notes.txt").touch(0o644)
    (folder / "Product").touch(0o755)
    assert find_player("G", "darwin") == folder / "Product"


def test_restart_limits():
    budget = RestartBudget(EnvSettings(max_lifetime_restarts=2))
    refused = [budget.spend(now) for now in (0, 59, 61, 500)]
    assert refused == [
        None,
        "--restarts-rate-limit-n is 1 in 60 s",
        None,
        "--max-lifetime-restarts is 2",
    ]
    unlimited = RestartBudget(EnvSettings(max_lifetime_restarts=-1, restarts_rate_limit_n=-1))
    assert not any(unlimited.spend(0) for _ in range(50))
