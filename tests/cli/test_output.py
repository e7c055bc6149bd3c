"""What the commands print is UTF-8 when redirected, and cannot control a terminal."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import tiltyard
from tiltyard.cli.main import main
from tiltyard.config.load import load
from tiltyard.core.output import printable

from support import TILTYARD, small, write

NAME = "A\x1b[2J\x9b\r\x07\u202e\x7fB"
SHOWN = r"A\x1b[2J\x9b\r\x07\u202e\x7fB"
GAME = """\
from tiltyard.game import Agent, Behavior

class Still(Agent):
    def collect_observations(self, sensor):
        sensor.add(0.0)

    def on_action_received(self, actions):
        self.end_episode()

def make(academy):
    print({greeting!a}, flush=True)
    academy.add(Still(Behavior({name!a}, observations=1, continuous=1)))
"""


def game(name, greeting=""):
    Path("still.py").write_text(GAME.format(name=name, greeting=greeting))
    return "still.py:make"


def with_a_code_page(*arguments):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        [*TILTYARD, *arguments], capture_output=True, env=environment, timeout=300, check=False
    )
    return done.stdout.decode(), done.stderr.decode()


def test_only_control_characters_are_spelled_out():
    assert printable(NAME + "\u2066\udcff\x00") == SHOWN + r"\u2066\udcff\x00"
    ordinary = "歩行者 Läufer\n\tC:\\new می\u200cرود 👩\u200d🚀"
    assert printable(ordinary) == ordinary


def test_results_errors_and_refused_flags_are_utf_8():
    assert "  歩行者:" in with_a_code_page("upgrade", write({"behaviors": {"歩行者": {}}}))[0]
    assert "é歩.yaml" in with_a_code_page("check", "é歩.yaml")[1]
    assert "--é歩" in with_a_code_page("games", "--é歩")[1]


def test_what_a_game_prints_in_a_worker_is_utf_8_and_keeps_its_colours():
    env = game("歩行者", greeting="\x1b[32mようこそ")
    said, _ = with_a_code_page("train", write(small(20)), "--env", env, "--num-envs", "2")
    assert said.count("\x1b[32mようこそ") == 2
    assert "歩行者 ended at step" in said


def test_a_games_name_is_spelled_out_by_train_and_eval(capsys):
    env = game(NAME)
    model = tiltyard.train(small(20), env=env).behaviors[NAME].model
    trained = capsys.readouterr()
    assert f"{SHOWN} ended at step" in trained.out
    assert main(["eval", str(model), "--env", env, "--episodes", "2"]) == 0
    scored = capsys.readouterr()
    assert f"{SHOWN}: mean_return" in scored.out
    assert "".join([*trained, *scored]).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("config", "flags"),
    [
        ({"behaviors": {NAME: {}}}, []),
        ({"default_settings": {"network_settings": {NAME: 1}}}, []),
        ({NAME: 1}, []),
        ({"behaviors": {NAME: {"max_steps": "x"}, "Other": {NAME: 1}}}, ["--debug"]),
    ],
)
def test_a_configurations_name_is_spelled_out_by_check(capsys, config, flags):
    main(["check", write(config), *flags])
    said = "".join(capsys.readouterr())
    assert SHOWN in said
    assert said.replace("\n", "").isprintable()


def test_a_refused_flag_is_spelled_out(capsys):
    with pytest.raises(SystemExit):
        main(["games", f"--{NAME}"])
    assert SHOWN in capsys.readouterr().err


@pytest.mark.parametrize("name", [NAME, "A\u202eB", "A\x85B", "A\u2028B"])
def test_yaml_and_json_keep_the_name_itself(capsys, name):
    assert main(["upgrade", write({"behaviors": {name: {}}})]) == 0
    Path("new.yaml").write_text(capsys.readouterr().out, encoding="utf-8")
    assert list(load("new.yaml", {}).behaviors) == [name]
    assert main(["check", "new.yaml", "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["behaviors"]) == [name]
