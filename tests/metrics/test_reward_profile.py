"""Noticing on `--resume` that the rewards have changed."""

from pathlib import Path

import numpy as np
import pytest

import tiltyard
from tiltyard.metrics.learning_curve import CurveState, LearningCurve
from tiltyard.metrics.returns import EpisodeReturns
from tiltyard.metrics.reward_profile import RewardWatch

from support import small, small_auto
from support.games import Quiz, many


def dungeon(rng, death=-1.0):
    return rng.choice([-0.001, 0.5, 1, death], 32, p=[0.968, 0.015, 0.015, 0.002])


def smooth(rng, scale=1.0):
    return scale * rng.normal(1, 0.3, 32)


def timed(rng):
    """A win pays for the time that is left, so new values keep coming."""
    return (rng.random(32) < 0.003) * rng.integers(1, 500, 32) / 500


def noticed(before, after, seed):
    rng, curve = np.random.default_rng(seed), LearningCurve(CurveState(), True)
    watch = RewardWatch(None, curve, 0)
    assert not any(watch.add(before(rng).astype(np.float32), None) for _ in range(1000))
    watch = RewardWatch(watch.profile, curve, 32_000)
    return list(filter(None, [watch.add(after(rng).astype(np.float32), None) for _ in range(600)]))


@pytest.mark.parametrize("seed", range(5))
def test_changed_rewards_are_noticed_once_and_unchanged_ones_never(seed):
    assert [noticed(game, game, seed) for game in (dungeon, smooth, timed)] == [[], [], []]
    (message,) = noticed(dungeon, lambda rng: dungeon(rng, death=-3), seed)
    assert "the reward -3," in message
    assert len(noticed(smooth, lambda rng: smooth(rng, scale=3), seed)) == 1


class Paying(Quiz):
    def __init__(self, pays):
        super().__init__(branches=1)
        self.pays = pays

    def add_reward(self, reward):
        super().add_reward(self.pays[int(reward)])


@pytest.mark.lengthy
@pytest.mark.learning
@pytest.mark.parametrize(
    ("config", "pays"), [(small_auto, (0, 0.5)), (small, (1, 0))], ids=["new value", "same values"]
)
def test_a_resume_stops_trusting_old_steps_and_scores(config, pays, capsys):
    tiltyard.train(config(3000), env=many(Paying, pays=(0, 1)), seed=1)
    same = tiltyard.train(env=many(Paying, pays=(0, 1)), resume=True, max_steps=4000)
    assert "have changed" not in capsys.readouterr().out
    before = same.behaviors["Quiz"]
    assert before.best_score > 0.8
    earlier_best = before.best_model.read_bytes()

    after = tiltyard.train(env=many(Paying, pays=pays), resume=True, max_steps=4600)
    assert capsys.readouterr().out.count("The rewards of 'Quiz' have changed") == 1
    assert after.behaviors["Quiz"].best_step >= before.steps
    assert after.behaviors["Quiz"].best_score <= 0.5
    assert after.behaviors["Quiz"].mean_reward <= 0.5
    assert Path(f"results/ppo/Quiz/Quiz-best-{before.best_step}.onnx").read_bytes() == earlier_best
    if config is small_auto:
        replay = np.load("results/ppo/Quiz/last_replay_buffer.npz")
        assert set(replay["reward"].tolist()) == {0, 0.5}
        model = after.behaviors["Quiz"].model
        assert tiltyard.evaluate(model, many(Paying, pays=pays))["mean_return"] > 0.45


def test_after_a_change_no_summary_shows_the_earlier_rewards():
    def play(reward, length):
        ages = np.arange(length + 1)
        sums = np.full(length + 1, float(reward))
        returns.add(100, 0 * ages, ages, ages == length, sums, 0 * sums)

    returns = EpisodeReturns(span=1000)
    play(10, length=9)
    returns.forget()
    assert returns.latest() is None
    play(1, length=3)
    assert returns.latest().total == 1
