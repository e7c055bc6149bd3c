"""`tiltyard check` on curricula, samplers and the folders of runs."""

import json
import shutil
from pathlib import Path

import pytest

from tiltyard.cli.main import main

from support import ROOT, SHARED, needs_shared, snapshot

WALL = {"measure": "progress", "thresholds": [0.1], "parameters": {"height": [1.5, 4]}}
LESSONS = {"height": {"Lesson0": "1.5 until the progress of 'Wall' exceeds 0.1", "Lesson1": "4"}}


@pytest.fixture
def check(capsys):
    def run(path, content=None):
        if content:
            Path(path).write_text(json.dumps(content, indent=1))
        status, found = main(["check", str(path), "--json"]), json.loads(capsys.readouterr().out)
        assert found["usable"] == (status == 0)
        return found

    return run


def test_a_curriculum_as_json_as_yaml_or_as_a_folder(check):
    Path("folder").mkdir()
    Path("folder/._Wall.json").write_bytes(b"\0\5\26\7")
    for found in [
        check("folder/Wall.JSON", WALL),
        check("folder"),
        check("a.yaml", {"Wall": WALL}),
    ]:
        assert (found["kind"], found["parameters"]) == ("curriculum", LESSONS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"measure": None}, "needs `measure`"),
        ({"thresholds": ["n/a"]}, "line 3: 'threshold' should be a valid number"),
        ({"parameters": {"height": [1, "x"]}}, "line 7: 'value' should be a valid number"),
        ({"thresholds": []}, "'height' needs 1 values"),
    ],
)
def test_a_fault_in_a_curriculum_is_named(check, change, message):
    assert message in check("Wall.json", WALL | change)["error"]


def test_a_misspelt_key_of_a_curriculum_is_a_warning(check):
    [warning] = check("Wall.json", WALL | {"min_lesson_lenght": 100})["warnings"]
    assert "unknown key 'min_lesson_lenght'" in warning


def test_train_says_where_a_curriculum_goes(capsys):
    Path("Wall.json").write_text(json.dumps(WALL))
    assert main(["train", "Wall.json", "--env", "ball"]) == 1
    assert "Give it with --curriculum" in capsys.readouterr().err


def test_a_sampler_file(check):
    mass = {"sampler-type": "uniform", "min_value": 0.5, "max_value": 10}
    found = check("samplers.yaml", {"resampling-interval": 5000, "mass": mass})
    assert found["kind"] == "samplers"
    assert found["parameters"] == {"mass": {"Lesson0": "uniform(0.5, 10)"}}


def test_our_run_is_described_and_left_as_it_is(check):
    shutil.copytree(ROOT / "tests/stored/format-2", "results/a")
    before, found = snapshot("results"), check("results/a")
    duel = found["behaviors"]["Duel"]
    assert (found["kind"], found["models"]) == ("run", ["Duel.onnx"])
    assert (duel["trainer_type"], duel["step"], duel["checkpoints"]) == ("sac", 512, 2)
    assert snapshot("results") == before
    for beside in ("results", "results/a/Duel", "results/a/run_logs"):
        assert f"one of these runs: '{Path('results/a')}'" in check(beside)["error"]


def test_a_run_is_usable_while_one_checkpoint_is_whole(check):
    shutil.copytree(ROOT / "tests/stored/format-2", "a")
    Path("a/Duel/Duel-512.safetensors").write_bytes(b"torn")
    found = check("a")
    assert found["behaviors"]["Duel"]["step"] == 304
    assert "Duel-512.safetensors" in found["warnings"][0]
    Path("a/Duel/Duel-304.safetensors").write_bytes(b"torn")
    assert "Duel-304.safetensors" in check("a")["error"]
    shutil.rmtree("a/Duel")
    assert "holds no checkpoint" in check("a")["error"]


@needs_shared
@pytest.mark.parametrize(
    ("run", "behavior", "step"),
    [
        ("aim_hybrid", "AimAgent", 999974),
        ("lightcycle", "Lightcycle", 198308),
        ("maze", "AgentMaze", 500032),
        ("push_button", "PushButton", 121201),
    ],
)
def test_a_run_of_mlagents(check, run, behavior, step):
    found = check(SHARED / "corpus/runs" / run)["behaviors"][behavior]
    assert (found["written_by"], found["step"]) == ("mlagents", step)
