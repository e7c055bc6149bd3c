"""Models whose weights lie in a file beside them."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tiltyard import TiltyardError
from tiltyard.cli.main import main
from tiltyard.core import limits
from tiltyard.game import Academy, Behavior
from tiltyard.game.models import model_facts, model_file

from support.agents import Diarist
from support.scenes import HERE, constant_model

MODEL, WEIGHTS = Path("Models/Earner.onnx"), Path("Models/Earner.onnx.data")


@pytest.fixture(autouse=True)
def pair():
    """A model that always answers 0.5, with every tensor outside it."""
    MODEL.parent.mkdir()
    model = onnx.load(constant_model("whole.onnx", 0.5))
    options = {"location": WEIGHTS.name, "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, MODEL, save_as_external_data=True, **options)
    assert WEIGHTS.stat().st_size


def action_in_a_game():
    with Academy() as academy:
        behavior = Behavior("A", observations=1, continuous=1, model=MODEL)
        agent = academy.add(Diarist(behavior=behavior))
        academy.step()
        return agent.last_actions.continuous.item()


def point_to(location):
    model = onnx.load(MODEL, load_external_data=False)
    for entry in (e for tensor in model.graph.initializer for e in tensor.external_data):
        if entry.key == "location":
            entry.value = str(location)
    MODEL.write_bytes(model.SerializeToString())


def test_the_pair_is_checked_evaluated_watched_and_shipped(capsys):
    game = ["--env", f"{HERE}:even"]
    assert main(["check", str(MODEL)]) == 0
    assert main(["eval", str(MODEL), *game, "--episodes", "2"]) == 0
    assert "2.000" in capsys.readouterr().out
    assert main(["play", str(MODEL), *game, "--video", "a.gif", "--seconds", "1"]) == 0
    assert "a mean return of 2.000" in capsys.readouterr().out
    assert action_in_a_game() == 0.5


def test_every_tensor_is_as_in_the_whole_model():
    def arrays(model):
        return [onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer]

    np.testing.assert_equal(arrays(model_file.load(MODEL)), arrays(onnx.load("whole.onnx")))


def test_a_runs_last_model_finds_its_weights_among_the_checkpoints():
    Path("Models/Earner").mkdir()
    WEIGHTS.rename("Models/Earner/Earner-500.onnx.data")
    point_to("Earner-500.onnx.data")
    assert action_in_a_game() == 0.5


def test_missing_weights_are_named_and_not_taken_from_the_working_folder(capsys):
    WEIGHTS.rename(WEIGHTS.name)
    assert main(["check", str(MODEL)]) == 1
    assert "'Earner.onnx.data', which is missing" in capsys.readouterr().err
    with pytest.raises(TiltyardError, match=r"^Models.Earner.onnx keeps its weights in"):
        action_in_a_game()
    assert model_facts.read(MODEL, weights=False).sensors[0].shape == (1,)


@pytest.mark.parametrize("absolute", [False, True])
def test_weights_outside_the_folder_are_refused(absolute):
    outside = WEIGHTS.rename("other.data")
    point_to(outside.absolute() if absolute else "../other.data")
    with pytest.raises(TiltyardError, match="outside its folder"):
        action_in_a_game()


def test_weights_that_are_cut_short_are_refused():
    WEIGHTS.write_bytes(WEIGHTS.read_bytes()[:-1])
    with pytest.raises(TiltyardError, match=r"onnx\.data is too short"):
        action_in_a_game()


def test_the_weights_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MODEL_BYTES", MODEL.stat().st_size + 1)
    with pytest.raises(TiltyardError, match="larger than a model can be"):
        action_in_a_game()
