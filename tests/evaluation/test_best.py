"""The best model, evaluation during training, and stopping early."""

import json
from pathlib import Path

import pytest

import tiltyard
from tiltyard.checkpoints import checkpoint
from tiltyard.cli.main import main

from support import free_ports, launcher, posix_only, scalars, small
from support.client import walk
from support.scenes import HERE

LOYAL = {"environment_parameters": {"loyal": 1}}


def train(game, max_steps, more=None, **flags):
    restless = {"learning_rate_schedule": "constant", "beta": 0.1}
    config = small(max_steps, restless, keep_checkpoints=1, checkpoint_interval=4000) | (more or {})
    result = tiltyard.train(config, env=f"{HERE}:{game}", seed=1, **flags)
    return result.ended_by, *result.behaviors.values()


@pytest.mark.parametrize("more", [{}, {"evaluation": LOYAL}], ids=["smoothed", "evaluated"])
def test_a_reward_that_rises_and_collapses_leaves_the_peak_model(capsys, more):
    def score(model):
        capsys.readouterr()
        main(["eval", str(model), "--env", f"{HERE}:betrayal", "--parameter=loyal=1", "--json"])
        return json.loads(capsys.readouterr().out)["mean_return"]

    _, result = train("betrayal", 10_000, more)
    assert result.best_model == Path("results/ppo/Betrayed-best.onnx")
    assert score(result.model) < 0.7  # chance earns 0.5
    assert min(score(result.best_model), result.best_score) > 0.85
    saved = Path("results/ppo/Betrayed/Betrayed-best.safetensors")
    assert checkpoint.read(saved).step == result.best_step < 9000
    assert score(saved) > 0.85

    best = result.best_model.read_bytes()
    _, resumed = train("betrayal", 10_600, more, resume=True)
    assert (resumed.best_model.read_bytes(), resumed.best_step) == (best, result.best_step)
    _, anew = train("betrayal", 100, force=True)
    assert anew.best_score < 0.85


def test_evaluation_changes_nothing_of_training_and_has_its_own_parameters():
    """The game draws from Python's global generator, which a second copy here would disturb."""
    _, plain = train("even", 1000, run_id="plain")
    evaluation = {"every": 300, "episodes": 4, "environment_parameters": {"pay": 0}}
    _, evaluated = train("even", 1000, {"evaluation": evaluation})
    assert evaluated.model.read_bytes() == plain.model.read_bytes()
    points = scalars("results/ppo/Earner")["Evaluation/Mean Return"]
    assert points == [(0, 0), (304, 0), (600, 0), (904, 0), (evaluated.steps, 0)]


@pytest.mark.parametrize("flags", [{}, {"eval_every": 400}], ids=["smoothed", "evaluated"])
def test_it_stops_at_a_target(flags):
    ending, result = train("betrayal", 20_000, LOYAL, stop_at_reward=0.8, **flags)
    assert (ending, result.steps < 6000, result.best_score >= 0.8) == ("target_reward", True, True)
    assert checkpoint.read(result.checkpoint).step == result.steps


def test_it_stops_on_a_plateau_and_at_a_time_limit():
    ending, result = train("betrayal", 20_000, stop_on_plateau=1500)
    assert ending == "plateau"
    assert 1500 < result.steps < 7000
    ending, later = train("betrayal", 10**9, stop_after="0.02m", resume=True)
    assert (ending, later.steps > result.steps) == ("time_limit", True)


def test_an_easy_lesson_sets_no_record_and_reaches_no_target():
    criteria = {"behavior": "Earner", "measure": "progress", "threshold": 0.7}
    lessons = [
        {"name": "rich", "value": 100, "completion_criteria": criteria},
        {"name": "poor", "value": 0.01},
    ]
    more = {"environment_parameters": {"pay": {"curriculum": lessons}}}
    ending, result = train("even", 3000, more, stop_at_reward=1)
    assert ending == "max_steps"
    assert result.best_step > 2100


def test_a_behavior_that_has_finished_plays_along_in_the_evaluations_of_another(capsys):
    flags = {"env": f"{HERE}:two_kinds", "seed": 1}
    tiltyard.train(small(100), **flags)
    best = Path("results/ppo/A/A-best.safetensors")
    finished = best.read_bytes()
    config = small(100) | {"behaviors": {"B": {"max_steps": 300}}}
    result = tiltyard.train(config, resume=True, eval_every=1000, **flags)
    assert (result.ended_by, result.behaviors["B"].best_step >= 100) == ("max_steps", True)
    assert "'B', of step" in capsys.readouterr().out  # was scored another way
    assert best.read_bytes() == finished


def test_an_evaluation_that_fails_later_costs_nothing(capsys):
    ending, _ = train("even", 600, eval_every=500, eval_env=f"{HERE}:fragile")
    assert ending == "max_steps"
    assert "ZeroDivisionError" in capsys.readouterr().out


def test_an_evaluation_that_cannot_start_is_an_error(editor):
    with pytest.raises(tiltyard.TiltyardError, match=r"Evaluation cannot start.*no function 'x'"):
        train("even", 600, eval_env=f"{HERE}:x")
    with pytest.raises(tiltyard.TiltyardError, match="The Editor is one game, so evaluation needs"):
        tiltyard.train(small(), eval_every=100, run_id="editor")
    assert not Path("results/editor").exists()


@posix_only
def test_the_editor_is_trained_and_a_player_evaluated(editor):
    editor(walk)
    flags = {"eval_env": launcher("player.py"), "base_port": free_ports(), "eval_every": 200}
    assert tiltyard.train(small(), **flags).behaviors["Walk"].best_score == 1
    assert len(Path("results/ppo/run_logs/evaluation/Player-0.log").read_text().splitlines()) == 1
