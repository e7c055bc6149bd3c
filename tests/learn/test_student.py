"""Learning from a teacher."""

from pathlib import Path
from unittest import mock

import pytest

import tiltyard
from tiltyard import TiltyardError
from tiltyard.learn.algorithms.auto.algorithm import Auto

from support import small, small_auto
from support.games import Quiz, many

pytestmark = pytest.mark.learning
MEMORY = {"memory": {"memory_size": 16, "sequence_length": 4}}


class Unpaid(Quiz):
    """Without rewards, only a teacher can show what to do."""

    def add_reward(self, reward):
        pass


def score(model, **options):
    return tiltyard.evaluate(model, many(Quiz, **options), episodes=200, seed=1)["mean_return"]


def trained(config, kind, run_id, options, **flags):
    game = many(kind, **options)
    return tiltyard.train(config, env=game, run_id=run_id, seed=1, **flags).behaviors["Quiz"]


@pytest.mark.parametrize(
    ("student", "network", "wait"),
    [
        (small, {}, 0),
        pytest.param(small_auto, {}, 0, marks=pytest.mark.lengthy),
        pytest.param(small, MEMORY, 2, marks=pytest.mark.lengthy),
    ],
    ids=["ppo", "auto", "memory"],
)
def test_a_student_learns_what_no_reward_shows(student, network, wait):
    game = {"continuous": 1, "branches": 1, "wait": wait}
    teacher = trained(small(20_000, network=network), Quiz, "teacher", game)
    assert score(teacher.model, **game) > 0.9
    config = student(3000, {"learning_rate": 1e-4}, network)
    alone = trained(config, Unpaid, "alone", game)
    taught = trained(config, Unpaid, "taught", game, teacher=teacher.model)
    assert score(alone.model, **game) < 0.6
    assert score(taught.model, **game) > 0.85


@pytest.mark.lengthy
def test_a_network_of_another_size_is_taught_by_the_old_one_also_after_a_resume():
    old = trained(small(4000), Quiz, "old", {"branches": 1})
    wider = small(3000, {"learning_rate": 1e-4}, {"hidden_units": 24}, summary_freq=16)
    changed = {"branches": 1, "continuous": 1}

    def stop(summary):
        return False

    first = trained(wider, Unpaid, "new", changed, initialize_from="old", callbacks=stop)
    assert first.steps < 100
    Path(old.checkpoint).unlink()
    resumed = trained(None, Unpaid, "new", changed, resume=True)
    policy = tiltyard.load(resumed.model)
    assert [policy([cue, 1])[1] for cue in [-1, 1] * 5] == [0, 1] * 5


def test_a_teacher_that_does_not_fit_is_refused_before_anything_is_written():
    teacher = trained(small(100), Quiz, "teacher", {"branches": 1})
    for given, message in [(teacher.model, "does not fit"), ("nobody", "There is no teacher")]:
        with pytest.raises(TiltyardError, match=message):
            trained(small(100), Quiz, "student", {"branches": 2}, teacher=given)
    assert not list(Path("results").glob("student/*/*.safetensors"))


@pytest.mark.lengthy
def test_the_teacher_lets_go_once_it_is_overtaken():
    def after_teaching(teacher, kind):
        config = small_auto(2000, teacher_steps=600)
        with mock.patch.object(Auto, "let_go", autospec=True, side_effect=Auto.let_go) as let_go:
            trained(config, kind, "student", game, teacher=teacher.model, force=True)
        return let_go.call_count

    game = {"branches": 2}
    poor = trained(small(300), Unpaid, "poor", game)
    assert after_teaching(poor, Quiz) == 1
    assert after_teaching(poor, Unpaid) == 0
