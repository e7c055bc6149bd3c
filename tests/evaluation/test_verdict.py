"""The verdict of a run, and runs that end by themselves."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiltyard
from tiltyard.config.load import dump, load
from tiltyard.evaluation.verdict import Evidence, verdict
from tiltyard.games import GAMES
from tiltyard.learn.algorithms.auto import algorithm
from tiltyard.metrics.learning_curve import CurveState, LearningCurve, Sample
from tiltyard.training.launch import launch_options
from tiltyard.training.scoring.convergence import Convergence

from support import pretend, small, small_auto
from support.games import Quiz, Tightrope, many

STEPS = 30_000


def curve_of(episode, seed, timeouts=False):
    """`episode` gives a return, from a generator and the share of the run that has passed."""
    rng, curve = np.random.default_rng(seed), LearningCurve(CurveState(), is_untrained=True)
    for step in range(50, STEPS, 50):
        curve.add(step, np.array([float(episode(rng, step / STEPS))]), np.array([timeouts]))
    return curve


def judged(curve, **given):
    facts = {"played": None, "reached_target": None, "had_time": True, "has_converged": False}
    facts |= {"explores": False}
    return verdict(Evidence.of(curve, STEPS), **facts | given)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("episode", "expected"),
    [
        (lambda rng, t: rng.random() < min(4 * t, 0.97), "solved"),
        (lambda rng, t: rng.normal(-1500 + 1400 * min(4 * t, 1), 50), "solved"),
        (lambda rng, t: rng.random() < 0.8 * t, "still improving"),
        (lambda rng, t: rng.normal(3000 * t, 30), "still improving"),
        (lambda rng, t: rng.random() < 0.5, "stuck"),
        (lambda rng, t: 0, "stuck"),
        # It has learned to take the key, and wins one time in twelve.
        (lambda rng, t: 0.5 * (t > 0.1) + 2 * (t > 0.1 and rng.random() < 1 / 12), "stuck"),
    ],
)
def test_the_verdict_of_a_learning_curve(episode, expected, seed):
    assert judged(curve_of(episode, seed)) == expected


def test_an_agent_that_only_waits_for_the_end_is_stuck():
    def avoids_death(rng, t):
        return -1.2 if t < 0.1 and rng.random() < 0.8 else -0.2

    assert judged(curve_of(avoids_death, 0, timeouts=True)) == "stuck"
    assert judged(curve_of(avoids_death, 0, timeouts=False)) == "solved"  # as a shortest path


def test_a_target_and_a_trial_overrule_the_training_returns():
    explores = curve_of(lambda rng, t: 100 * (t > 0.1 and rng.random() < 0.3), 0)
    assert judged(explores) == "stuck"
    assert judged(explores, had_time=False) == "unclear"
    assert judged(explores, explores=True) == "unclear"
    assert judged(explores, explores=True, played=30) == "stuck"
    assert judged(explores, played=100) == "solved"
    assert judged(explores, played=100, reached_target=False) == "stuck"
    assert judged(explores, reached_target=True) == "solved"


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(-99, 99)), min_size=2), st.data())
def test_a_curve_keeps_every_episode_also_through_a_save(episodes, data):
    curve, step = LearningCurve(CurveState(), True), 0
    saved_at = data.draw(st.integers(0, len(episodes) - 1))
    for index, (gap, value) in enumerate(episodes):
        if index == saved_at:
            curve = LearningCurve(curve.state, True)
        step += gap
        curve.add(step, np.array([float(value)]), np.array([False]))
    values = [value for _, value in episodes]
    whole = curve.between(0, 1, step)
    assert (whole.episodes, whole.mean) == (len(values), pytest.approx(np.mean(values)))
    assert (curve.lowest, curve.highest) == (min(values), max(values))


def test_only_auto_without_max_steps_ends_by_itself():
    def ends_by_itself(config=None, **flags):
        return launch_options(config, flags, "auto").settings_for("Line").ends_by_itself

    auto = {"default_settings": {"trainer_type": "auto"}}
    assert ends_by_itself()
    assert ends_by_itself(env="line", trainer="auto")
    assert not ends_by_itself(max_steps=500_000)
    assert not ends_by_itself(auto, trainer="ppo")
    assert not ends_by_itself(auto | {"behaviors": {"Line": {"trainer_type": "ppo"}}})
    assert not ends_by_itself(auto, inference=True)
    criteria = {"measure": "progress", "behavior": "Line", "threshold": 0.5}
    lessons = [
        {"name": "a", "value": 1, "completion_criteria": criteria},
        {"name": "b", "value": 2},
    ]
    assert not ends_by_itself(auto | {"environment_parameters": {"x": {"curriculum": lessons}}})
    assert "max_steps" not in dump(load(auto, {}))


@pytest.mark.learning
@pytest.mark.parametrize(
    ("steps", "blind", "expected"),
    [(8000, False, "solved"), (1100, False, "still improving"), (8000, True, "stuck")],
)
def test_the_verdict_of_a_run(steps, blind, expected, capsys):
    game = many(Quiz, branches=3, blind=blind)
    config = small(steps, {"buffer_size": 128, "learning_rate_schedule": "constant"})
    result = tiltyard.train(config, env=game, seed=1).behaviors["Quiz"]
    assert result.verdict == expected
    assert capsys.readouterr().out.endswith(f"The model to ship is {result.best_model}\n")


@pytest.mark.lengthy
@pytest.mark.learning
def test_exploration_does_not_keep_an_easy_game_from_counting_as_solved(monkeypatch):
    monkeypatch.setitem(GAMES, "line", GAMES["line"]._replace(solved=0.92))
    (line,) = tiltyard.train(env="line", max_steps=6000, seed=3).behaviors.values()
    assert line.mean_reward < 0.92
    assert line.verdict == "solved"


@pytest.mark.lengthy
@pytest.mark.learning
def test_auto_ends_by_itself_with_a_good_model_and_a_resume_trains_on():
    config, game = small_auto(), many(Quiz, branches=2, wait=0)
    del config["default_settings"]["max_steps"]
    result = tiltyard.train(config, env=game, seed=1)
    quiz = result.behaviors["Quiz"]
    assert (result.ended_by, quiz.verdict) == ("plateau", "solved")
    assert quiz.steps < 30_000
    assert tiltyard.evaluate(quiz.best_model, game)["mean_return"] > 0.95
    again = tiltyard.train(env=game, resume=True)
    assert again.ended_by == "plateau"
    assert again.behaviors["Quiz"].steps > quiz.steps + 5000


@pytest.mark.lengthy
@pytest.mark.learning
@pytest.mark.parametrize("on_a_cluster", [False, True])
def test_trials_show_the_skill_that_exploration_hides(capsys, monkeypatch, on_a_cluster):
    explores_longer = algorithm.RECIPE._replace(greedy=False)
    monkeypatch.setattr(algorithm, "RECIPE", explores_longer)
    config = small_auto(hyperparameters={"learning_rate": 1e-3})
    del config["default_settings"]["max_steps"]
    flags = {"env": many(Tightrope, 4), "num_envs": 2}
    if on_a_cluster:
        flags = pretend.install(monkeypatch, pretend.Pretend(flags["env"], {"a": 1, "b": 1}))
    result = tiltyard.train(config, seed=1, **flags)
    walker = result.behaviors["Walker"]
    assert (result.ended_by, walker.verdict) == ("plateau", "solved")
    assert capsys.readouterr().out.count("without exploring") >= 2
    assert walker.mean_reward < 45
    assert tiltyard.evaluate(walker.best_model, many(Tightrope, 4))["mean_return"] > 48


@pytest.mark.parametrize(
    ("trials", "later_top", "ends"),
    [
        ((99, 100), 100, True),
        ((100, 20), 100, True),
        ((80, 100), 100, False),
        ((99, 99), 200, False),
    ],
)
def test_a_run_ends_when_a_trial_is_no_better_than_one_at_the_top(trials, later_top, ends):
    def evidence(top):
        untrained, lately = (Sample(mean=mean, error=1, episodes=20) for mean in (0, 50))
        return Evidence(untrained, lately, lately, untrained, top, False, False)

    trainer, kept = SimpleNamespace(step=1000), []
    convergence = Convergence(trainer, iter(trials).__next__, kept.append)
    assert not convergence._passes_a_trial(evidence(100))
    trainer.step = 2000
    assert convergence._passes_a_trial(evidence(later_top)) == ends
    assert min(kept) >= 99


@pytest.mark.parametrize(
    ("target", "played", "ends"),
    [(None, 0.8, True), (0.7, 0.5, True), (0.9, 0.85, False), (0.9, 0.95, True)],
)
def test_a_plateau_below_a_known_target_does_not_end_a_run(target, played, ends):
    curve = curve_of(lambda rng, t: rng.normal(0.8 * (t > 0.1), 0.01), 0)
    summaries = SimpleNamespace(curve=curve, returns=SimpleNamespace(score=lambda: True))
    trainer = SimpleNamespace(step=STEPS, lesson_updates=1000, summaries=summaries)
    trainer.starts_trained = False
    assert Convergence(trainer, lambda: played, [].append, target).check(True) == ends


@pytest.mark.lengthy
@pytest.mark.learning
def test_a_trained_actor_cools_down_before_the_run_ends(monkeypatch):
    rates, update = [], algorithm.Auto.update

    def recording(*args):
        state, stats = update(*args)
        rates.append(stats["Policy/Learning Rate"])
        return state, stats

    monkeypatch.setattr(algorithm.Auto, "update", recording)
    config = small_auto()
    del config["default_settings"]["max_steps"]
    result = tiltyard.train(config, env=many(Quiz, continuous=1), seed=1)
    assert (result.ended_by, result.behaviors["Quiz"].verdict) == ("plateau", "solved")
    assert rates[len(rates) * 4 // 5] > 0.3 * rates[0]
    assert rates[-1] < 0.03 * rates[0]
