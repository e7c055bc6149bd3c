"""Training Python games: the built-in ones, and a user's own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from score_games import at_random, score, scripted

import tiltyard
from tiltyard import TiltyardError
from tiltyard.config.load import load
from tiltyard.core import user_code
from tiltyard.core.specs import behavior_name
from tiltyard.game import Academy
from tiltyard.games import GAMES
from tiltyard.side_channels import SideChannel

from support import ROOT, command, scalars, small

GAME = """\
import os
from tiltyard.game import Agent, Behavior
from tiltyard.side_channels import SideChannel

class Dot(Agent):
    def collect_observations(self, sensor):
        sensor.add(0)

    def on_action_received(self, actions):
        self.add_reward(self.academy.parameters.get("prize", 0))
        self.academy.stats.add("Dot/Steps", 1, "sum")
        pass  # fault

def make():
    dot = Dot(Behavior("Dot", observations=1, continuous=1), max_step=2)
    dot.enable()
    dot.academy.add_side_channel(channel := SideChannel("0" * 32))
    channel.send(f"{dot.academy.seed} {os.getpid()}".encode())
"""


def write_game(path="my games/dot.py", fault="pass"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(GAME.replace("pass  # fault", fault))
    return path


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])


@pytest.mark.parametrize(
    ("env", "copies"),
    [
        ("my games/dot.py:make", 1),
        ("my games/dot.py", 2),
        ("dots.dot:make", 1),
        ("dots.dot:make", 2),
    ],
)
@pytest.mark.lengthy
def test_a_file_or_module_trains_here_or_in_workers(env, copies):
    write_game()
    write_game("dots/dot.py")
    channel, config = SideChannel("0" * 32), small(6000) | {"environment_parameters": {"prize": 3}}
    result = tiltyard.train(config, env=env, num_envs=copies, seed=5, side_channels=[channel])
    assert result.behaviors["Dot"].mean_reward == 6
    assert scalars("results/ppo/Dot")["Dot/Steps"][0][1] == pytest.approx(3000, abs=1)
    seeds, processes = zip(*sorted([*map(int, m.split())] for m in channel.received), strict=True)
    assert seeds == (5, 6)[:copies]
    assert [p == os.getpid() or psutil.pid_exists(p) for p in processes] == [copies == 1] * copies


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1 / (self.academy.step_count - 50)", r"ZeroDivisionError.*\n.*dot\.py, line 12: 1 / "),
        (
            "self.add_reward(1e99 * (self.academy.step_count > 50))",
            "Agent 0 of 'Dot' was given the reward inf. This keeps happening",
        ),
    ],
)
def test_a_fault_in_the_game_is_located_and_the_run_saved(copies, fault, message):
    with pytest.raises(TiltyardError, match=message):
        tiltyard.train(small(), env=write_game(fault=fault), num_envs=copies)
    assert Path("results/ppo/Dot.onnx").is_file()


def test_a_worker_that_has_played_is_restarted_while_the_others_go_on(capsys):
    once = "self.academy.step_count == 50 == self.academy.seed and os.rmdir('once') is os._exit(3)"
    fault = f"os.path.isdir('once') and {once}"
    Path("once").mkdir()
    config = small(3000) | {"environment_parameters": {"prize": 3}}
    result = tiltyard.train(config, env=write_game(fault=fault), num_envs=2, seed=50)
    assert (result.ended_by, result.behaviors["Dot"].mean_reward) == ("max_steps", 6)
    assert "Game 0 ended with status 3. Restarting it." in capsys.readouterr().out


def test_a_worker_that_dies_or_hangs_at_once_is_reported():
    with pytest.raises(TiltyardError, match="ended with status 3"):
        tiltyard.train(small(), env=write_game(fault="os._exit(3)"), num_envs=2)
    hang = write_game("b/dot.py", fault="__import__('time').sleep(600)")
    with pytest.raises(TiltyardError, match="sent nothing for 4 s"):
        tiltyard.train(small(), env=hang, num_envs=2, timeout_wait=4, force=True)
    assert not [p for p in psutil.Process().children() if "spawn_main" in " ".join(p.cmdline())]


@pytest.mark.parametrize(
    ("env", "source", "message"),
    [
        ("g.py:build", "def make(): pass", "has no function 'build'. It has 'make'"),
        ("g.py", "def make(:", r"SyntaxError.*g\.py, line 1"),
        ("g.py", "import no_such_library", r"No module named 'no_such_library'\n.*g\.py, line 1"),
        (
            "g.py",
            "from tiltyard.game import Academy\nmake = lambda: Academy()",
            "Academy of its own",
        ),
        ("no.such:make", "", "no module 'no.such'"),
        ("bal", "", "Did you mean the built-in game 'ball'"),
        ("C:Game", "", "no player"),
    ],
)
def test_a_game_that_cannot_be_loaded_says_why(env, source, message):
    Path("g.py").write_text(source)
    with pytest.raises(TiltyardError, match=message):
        tiltyard.train(env=env)
    assert not Path("results").exists()


@pytest.mark.parametrize("name", GAMES)
def test_a_built_in_game_is_solved_by_its_script_and_not_by_chance(name, drive):
    game = GAMES[name]
    assert score(name, at_random(), episodes=16) < game.solved - 0.3
    # Against itself the soccer script can only draw, so there the line above is its test.
    assert name == "soccer" or score(name, scripted, episodes=24) >= game.solved
    options = load(game.config, {})
    names = {behavior_name(key) for key in drive(user_code.load(game.make)).report.specs}
    assert options.default_settings or set(options.behaviors) == names


@pytest.mark.parametrize("name", GAMES)
def test_a_built_in_game_draws_what_happens(name):
    with Academy() as academy:
        area, pictures = user_code.load(GAMES[name].make)(academy), []
        for _ in range(3):
            academy.step()
            pictures.append(area.draw())
    assert (pictures[0].shape, pictures[0].dtype) == ((256, 256, 3), np.uint8)
    assert not np.array_equal(pictures[0], pictures[2])


@pytest.mark.parametrize("name", ["line-several", "echo"])
@pytest.mark.learning
@pytest.mark.lengthy
def test_the_diagnostic_games_are_learned(name):
    behaviors = tiltyard.train(GAMES[name].config, env=name, seed=1).behaviors
    assert min(behavior.mean_reward for behavior in behaviors.values()) >= GAMES[name].solved


def test_games_lists_them():
    listed = command("games").stdout
    manual = (ROOT / "docs/built-in-games.md").read_text(encoding="utf-8")
    for name in GAMES:
        assert re.search(rf"^{name} ", listed, re.M)
        assert f"`{name}`" in manual
    assert not list(Path().iterdir())


def run_without_jax(*arguments):
    line = [sys.executable, "-X", "importtime", *arguments]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(jax|pydantic|grpc|rich)$", done.stderr, re.M)
    return float(done.stdout.split()[-1])


def test_a_new_game_trains_as_it_stands_and_ships_without_jax():
    written = command("new", "2nd-try")
    assert "already exists" in command("new", "2nd-try").stderr
    assert "letters, digits" in command("new", 'a"b').stderr
    move, train, play = (line.split() for line in written.stdout.splitlines()[-3:])
    os.chdir(move[1])
    assert command(*train[1:], "--seed", 1).returncode == 0
    assert run_without_jax(*play[1:]) > 0.8


@pytest.mark.learning
@pytest.mark.lengthy
def test_the_tutorial_goes_from_an_empty_file_to_a_shipped_model(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    text = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    for name, code in re.findall(r"```\w+\n# (\S+)\n(.*?)```", text, re.DOTALL):
        with Path(name).open("a", encoding="utf-8") as file:
            file.write(code)
    lines = re.findall(
        r"^(?:python|tiltyard) .*", "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)), re.M
    )
    by_script, train, check, by_model = (line.split()[1:] for line in lines[:4])
    assert run_without_jax(*by_script) > 0.9
    assert command(*train, "--seed", 1).returncode == 0
    assert float(re.search(r"mean_return (\S+)", command(*check).stdout)[1]) > 0.9
    assert run_without_jax(*by_model) > 0.9
