import pytest

from tiltyard import TiltyardError
from tiltyard.config.load import load
from tiltyard.metrics.returns import MeanReturn
from tiltyard.training.curriculum import Curriculum


def curriculum(seed=0, **parameters):
    options = load({"environment_parameters": parameters}, {})
    return Curriculum(options.environment_parameters, seed, {})


def advance(plan, progress, ratings, unbiased=1e9):
    """`unbiased` is the mean once the episodes that are still running are taken into account."""
    return plan.advance(progress, ratings, lambda *_: MeanReturn(unbiased, unbiased, 0, 0, 0, 0))


def lessons(count=3, **criteria):
    criteria = {"behavior": "A", "signal_smoothing": False} | criteria
    each = [{"name": str(i), "value": i, "completion_criteria": criteria} for i in range(count)]
    return {"curriculum": each}


def test_a_lesson_ends_when_a_full_window_passes_the_threshold():
    plan = curriculum(x=lessons(threshold=0.5, min_lesson_length=2))
    reached = []
    for episode in [1, 0, 1, 1, 1, 1, 1, 1]:  # a mean of exactly 0.5 does not pass
        plan.add_episodes("A", [episode], [100])
        plan.add_episodes("B", [100], [100])
        advance(plan, {"A": 0, "B": 0}, {})
        reached.append(plan.lessons["x"])
    assert reached == [0, 0, 0, 1, 1, 2, 2, 2]
    assert plan.parameters["x"].numbers == (2,)


def test_smoothing_delays_the_advance():
    plan = curriculum(x=lessons(threshold=0.95, signal_smoothing=True))
    plan.add_episodes("A", [0], [0])
    assert not advance(plan, {"A": 0}, {})
    plan.add_episodes("A", [1], [0])
    # The measure is 0.75, then 0.94, then 0.98.
    assert [bool(advance(plan, {"A": 0}, {})) for _ in range(3)] == [False, False, True]


def test_smoothing_starts_from_the_first_measure_of_each_lesson():
    plan = curriculum(x=lessons(threshold=-0.8, signal_smoothing=True))
    for reward, lesson in [(-1, 0), (10, 1), (-1, 1)]:
        plan.add_episodes("A", [reward], [0])
        advance(plan, {"A": 0}, {})
        assert plan.lessons == {"x": lesson}


def test_lucky_short_episodes_end_no_lesson():
    plan = curriculum(x=lessons(threshold=0.5))
    plan.add_episodes("A", [1], [0])
    assert not advance(plan, {"A": 0}, {}, unbiased=0.2)
    assert not plan.advance({"A": 0}, {}, lambda *_: None)
    assert advance(plan, {"A": 0}, {}, unbiased=0.6)


def test_progress_needs_its_behavior_and_can_ask_for_a_reset():
    plan = curriculum(x=lessons(measure="progress", threshold=0.3, require_reset=True))
    assert advance(plan, {"B": 1}, {}) is None
    assert advance(plan, {"A": 0.3}, {}) is None
    assert advance(plan, {"A": 0.9}, {}).reset
    assert plan.lessons == {"x": 1}


def test_a_lesson_can_wait_for_the_groups_reward():
    plan = curriculum(x=lessons(measure="group_reward", threshold=0.5))
    plan.add_episodes("A", [9], [0.4])
    assert advance(plan, {"A": 0}, {}) is None
    plan.add_episodes("A", [-9], [0.6])
    assert advance(plan, {"A": 0}, {})


def test_a_lesson_can_wait_for_a_rating_but_only_with_self_play():
    parameters = {"environment_parameters": {"x": lessons(measure="elo", threshold=1300)}}
    with pytest.raises(TiltyardError, match="'A' has no `self_play`"):
        load(parameters, {})
    options = load(parameters | {"behaviors": {"A": {"self_play": {}}}}, {})
    plan = Curriculum(options.environment_parameters, 0, {})
    assert advance(plan, {"A": 0}, {"A": 1300}) is None
    assert advance(plan, {"A": 0}, {"A": 1301})


def test_sampler_seeds_count_on_from_the_runs():
    def uniform(**given):
        return {"sampler_type": "uniform", "sampler_parameters": given}

    plan = curriculum(100, a=5, b=uniform(seed=7), c=lessons(2), d=uniform(max_value=4))
    assert [sampler.seed for sampler in plan.parameters.values()] == [100, 7, 101, 103]
    assert plan.parameters["d"] == ("uniform", (0, 4), 103, False)
