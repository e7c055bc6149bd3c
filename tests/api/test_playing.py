"""`tiltyard.evaluate` and `tiltyard.film`."""

import json
import os

import pytest
from PIL import Image

import tiltyard
from tiltyard import TiltyardError
from tiltyard.cli.main import main

from support import STORED, small
from support.gym_games import Dial

RUN = STORED / "format-2-ppo"


def test_evaluate_returns_what_the_command_prints(capsys):
    best = RUN / "Line-best.onnx"
    flags = [
        "--env",
        "line-discrete",
        "--episodes",
        "9",
        "--seed",
        "3",
        "--against",
        str(best),
        "--json",
    ]
    assert main(["eval", str(RUN), *flags]) == 0
    printed = json.loads(capsys.readouterr().out)
    returned = tiltyard.evaluate(RUN, "line-discrete", episodes=9, seed=3, against=best)
    assert json.loads(json.dumps(returned)) == printed
    assert capsys.readouterr() == ("", "")


def test_evaluate_passes_parameters_on():
    model = tiltyard.train(small(20), env="sorter").model
    scores = [tiltyard.evaluate(model, "sorter", parameters={"tiles": n}, seed=1) for n in (1, 6)]
    assert scores[0]["mean_return"] == 1
    assert scores[1]["mean_return"] < 0


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (RUN, {"episodes": 0}, "'.*episodes' should be"),
        (RUN, {"episode": 3}, "Unknown option 'episode'"),
        (None, {}, "A model is a path"),
    ],
)
def test_a_wrong_argument_is_refused(model, keywords, message):
    with pytest.raises(TiltyardError, match=message):
        tiltyard.evaluate(model, "line", **keywords)


def test_a_film_of_each_kind_of_object(monkeypatch):
    monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    model, instance = tiltyard.train(small(20), env=Dial).model, Dial()
    for env in (Dial, lambda: Dial(), instance, "support.gym_games:Dial"):
        film = tiltyard.film(model, env, seconds=1.5)
        film.save("film.gif")
        with Image.open("film.gif") as gif:
            assert (gif.n_frames, gif.size) == (15, (256, 256))
    assert 'src="data:image/gif;base64,R0lGOD' in film._repr_html_()
    assert instance.render_mode is None
    assert "SDL_VIDEODRIVER" not in os.environ
