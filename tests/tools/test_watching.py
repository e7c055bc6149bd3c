"""`tiltyard play` and `tiltyard record`."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pygame
import pytest
from PIL import Image, ImageGrab, ImageSequence

from tiltyard import demos
from tiltyard.cli.main import main
from tiltyard.core.specs import ActionSpec
from tiltyard.tools.keyboard import Keyboard, parse
from tiltyard.wire import channels

from support import TILTYARD
from support.client import walk
from support.scenes import HERE, constant_model


@pytest.fixture(autouse=True)
def unseen(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


@pytest.fixture
def keys(monkeypatch):
    """Call it with what is struck at each look at the keyboard. Escape follows."""

    def strike(*names):
        looks = iter(names)

        def events():
            name = next(looks, "escape")
            key = name and {"key": pygame.key.key_code(name)}
            return [pygame.Event(kind, key) for kind in (pygame.KEYDOWN, pygame.KEYUP) if key]

        monkeypatch.setattr(pygame.event, "get", events)

    return strike


def play(game, *flags):
    return main(["play", constant_model("m.onnx", 1), "--env", f"{HERE}:{game}", *flags])


def test_a_gif_and_an_mp4_have_a_frame_for_each_step(capsys):
    assert play("even", "--video", "a.gif", "--seconds", "1", "--fps", "8") == 0
    with Image.open("a.gif") as gif:
        greys = [frame.convert("L").getpixel((0, 0)) for frame in ImageSequence.Iterator(gif)]
    assert greys == [20, 40, 60, 0, 20, 40, 60]  # the first two are alike, and joined
    assert "episodes of 'Earner' ended, with a mean return of 4.000" in capsys.readouterr().out
    assert play("even", "--video", "a b.mp4", "--seconds", "1", "--fps", "8") == 0
    assert imageio_ffmpeg.count_frames_and_secs("a b.mp4") == (8, 1)


@pytest.mark.parametrize(
    ("game", "file", "missing", "message"),
    [
        ("uneven", "a.gif", None, "This game draws nothing"),
        ("even", "a.avi", None, "must end in .gif or .mp4"),
        ("even", "m.onnx", None, "m.onnx already exists"),
        ("even", "a.mp4", "imageio_ffmpeg", "pip install imageio-ffmpeg"),
        ("even", None, "pygame", "pip install pygame-ce"),
    ],
)
def test_what_cannot_be_shown_is_explained(capsys, monkeypatch, game, file, missing, message):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: name != missing)
    assert play(game, *["--video", file] * bool(file)) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["m.onnx"]


def test_a_unity_game_runs_at_normal_speed(editor):
    game = editor(lambda client: (walk(client, steps=12), client.quit()))
    assert main(["play", constant_model("m.onnx", 0, observations=2)]) == 0
    told = [payload for channel, payload in game.frames if channel == channels.ENGINE]
    assert {struct.pack("<if", 2, 1), struct.pack("<ii", 4, 0)} <= set(told)


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="there is no Xvfb")
def test_the_window_shows_the_game():
    line = ["Xvfb", "-displayfd", "1", "-screen", "0", "400x400x24", "-noreset"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as screen:
        try:
            display, seen = f":{screen.stdout.readline().strip()}", set()
            line = [*TILTYARD, "play", constant_model("m.onnx", 1), "--env", f"{HERE}:even"]
            variables = os.environ | {"DISPLAY": display, "SDL_VIDEODRIVER": "x11"}
            with subprocess.Popen([*line, "--seconds", "60"], env=variables) as player:
                while player.poll() is None and not {20, 40, 60} <= seen:
                    seen.add(ImageGrab.grab(xdisplay=display).getpixel((200, 200))[0])
                player.terminate()  # which SDL takes as closing the window
        finally:
            screen.terminate()
    assert {20, 40, 60} <= seen


def test_a_heuristic_is_recorded_with_each_action_beside_what_caused_it():
    assert main(["record", f"{HERE}:even", "--episodes", "2"]) == 0
    demo = demos.read("Demonstrations/scenes.demo")
    assert demo.continuous[:, 0] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0] * 2)
    assert demo.rewards == pytest.approx([0, 0.1, 0.2, 0.3, 0.4] * 2)
    assert main(["record", f"{HERE}:even", "--steps", "3"]) == 0
    assert len(demos.read("Demonstrations/scenes_0.demo").done) == 4


def test_a_batch_is_recorded_too():
    assert main(["record", "ball", "--episodes", "1", "-o", "b.demo"]) == 0
    assert demos.read("b.demo").rewards.sum() == pytest.approx(100)


def test_a_game_of_turns_waits_for_each_key(keys):
    keys(None, "left", None, None, "x", "up", None, "left", None)
    moves = ["right=d0:0", "left=d0:1", "up=d0:2", "down=d0:3"]
    assert main(["record", "maze", "-o", "m.demo", "--fps", "1000", "--keyboard", *moves]) == 0
    assert demos.read("m.demo").discrete[:-1, 0].tolist() == [1, 2, 1]


def test_a_unity_game_is_played_by_the_keyboard(editor, keys):
    keys("right", None, "left", "right", None, None, None)
    editor(walk)
    assert main(["record", "-o", "w.demo", "--keyboard"]) == 0
    demo = demos.read("w.demo")
    assert demo.continuous[:5, 0].tolist() == [1, 0, -1, 1, 0]
    assert (demo.done[5], demo.rewards[5]) == (True, 1)


def test_a_masked_choice_is_not_taken():
    keyboard = Keyboard([parse("a=d0:2"), parse("w=c0:+.5")], ActionSpec(1, (3,)))
    continuous, discrete = keyboard.actions({"a", "w"}, np.array([False, True, False]))
    assert (continuous.tolist(), discrete.tolist()) == ([0.5], [1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["line", "--keyboard", "left"], "'left' is not a key and its action"),
        (["line", "--keyboard", "left=d0:1"], "has 1 continuous actions and the discrete"),
        (["line", "--keyboard", "lft=c0:1"], "There is no key 'lft'"),
        (["line", "--behavior", "Lion"], "no behavior 'Lion'. It has 'Line'"),
        ([f"{HERE}:betrayal"], "has no heuristic"),
        (["gym:CartPole-v1"], "Use --keyboard"),
    ],
)
def test_a_recording_that_cannot_start_says_why(capsys, arguments, message):
    assert main(["record", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())
