"""The callbacks of `tiltyard.train`, and the curve in its result."""

import pytest

import tiltyard
from tiltyard import TiltyardError
from tiltyard.metrics.notebook import chart
from tiltyard.metrics.stats import Trend

from support import small

SETTINGS = small(1000, summary_freq=200)


def test_callbacks_and_the_curve_have_every_summary_also_across_a_resume():
    seen = []
    tiltyard.train(SETTINGS, env="echo", max_steps=600, callbacks=[seen.append])
    result = tiltyard.train(resume=True, max_steps=1000, callbacks=seen.append)
    assert [(each.behavior, each.step) for each in seen] == [("Echo", n * 200) for n in range(1, 6)]
    rewards = {each.step: each.mean_reward for each in seen if each.mean_reward is not None}
    assert len(rewards) > 2
    assert result.curve == pytest.approx(rewards)
    entropy = {each.step: each.stats["Policy/Entropy"] for each in seen}
    assert result.behaviors["Echo"].curves["Policy/Entropy"] == pytest.approx(entropy)


def test_false_stops_the_run_and_other_values_do_not():
    callbacks = [lambda _: 0, lambda summary: summary.step < 400]
    result = tiltyard.train(SETTINGS, env="echo", callbacks=callbacks)
    assert result.ended_by == "callback"
    assert 400 <= result.behaviors["Echo"].steps < 420
    assert result.model.is_file()


def test_an_error_in_a_callback_comes_after_the_save(capsys):
    with pytest.raises(ZeroDivisionError):
        tiltyard.train(SETTINGS, env="echo", callbacks=lambda _: 1 / 0)
    assert 200 <= tiltyard.train(resume=True, max_steps=1).behaviors["Echo"].steps < 220


def test_a_callback_must_be_a_function():
    with pytest.raises(TiltyardError, match="takes functions"):
        tiltyard.train(SETTINGS, env="echo", callbacks=["print"])


def test_a_run_of_several_behaviors_has_no_one_model():
    result = tiltyard.train(small(20), env="line-several")
    with pytest.raises(TiltyardError, match="Choose one from `behaviors`"):
        tiltyard.load(result.model)


def test_the_curve_of_the_live_view_is_at_the_right_steps():
    trend = Trend()
    for step in range(5120, 100_000, 64):
        if step >= trend.next_step:
            trend.add(step, float(step))
    assert list(trend.curve) == pytest.approx(list(trend.curve.values()), abs=1024)
    assert 'points="70.0,140.0 265.0,20.0"' in chart({0: -1.0, 50: 3.0}, last_step=100)
