"""Scores that do not favour short episodes."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiltyard
from tiltyard.cli.main import main
from tiltyard.metrics.returns import EpisodeReturns

from support import scalars, small
from support.habits import HERE


class Agents:
    """Plays episodes whose (length, return) come from `draw`. The return is paid at the end."""

    def __init__(self, count, draw, returns=None):
        self.returns, self.draw, self.step = returns or EpisodeReturns(span=10**9), draw, 0
        self.slot, self.age = np.arange(count), np.zeros(count, int)
        self.plan = np.array([draw() for _ in range(count)], float)
        self.report(self.slot, False)

    def report(self, slots, ended):
        reward, ended = self.plan[slots, 1] * ended, np.broadcast_to(ended, len(slots))
        self.returns.add(self.step, slots, self.age[slots], ended, reward, 0 * reward)

    def play(self, ticks):
        for _ in range(ticks):
            self.age, self.step = self.age + 1, self.step + len(self.slot)
            ended = self.age == self.plan[:, 0]
            self.report(self.slot, ended)
            for slot in np.flatnonzero(ended):
                self.age[slot], self.plan[slot] = 0, self.draw()
            self.report(np.flatnonzero(ended), False)
        return self.returns


def lottery(rng):
    """One in five wins 1 at once. The others earn nothing, and take 50 steps."""
    return lambda: (rng.integers(1, 4), 1) if rng.random() < 0.2 else (50, 0)


def test_a_running_episode_passes_its_weight_to_the_longer_ones():
    episodes = iter([(1, 8), (3, 2), (9, 0)])
    returns = Agents(1, lambda: next(episodes)).play(1 + 3 + 2)
    # One of the three ended at once. The last, now 2 steps old, can only be like the second.
    assert returns.latest(window=3).reward == pytest.approx(8 / 3 + 2 * 2 / 3)


def test_there_is_no_score_until_the_long_episodes_have_ended():
    agents = Agents(500, lottery(np.random.default_rng(0)))
    returns = agents.play(49)
    assert returns.ended > 100  # all of which have won
    assert returns.score() is returns.latest() is None
    assert agents.play(1).score().total == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize("ticks", [53, 75, 100, 130])
def test_the_score_is_unbiased_at_any_moment(ticks):
    rng = np.random.default_rng(0)
    scores = [Agents(64, lottery(rng)).play(ticks).score().total for _ in range(60)]
    assert np.mean(scores) == pytest.approx(0.2, abs=0.015)


def test_the_score_follows_a_change_in_either_direction():
    episode = [(2, 1)]
    agents = Agents(32, lambda: episode[0])
    for episode[0], ticks in [((2, 1), 100), ((40, 20), 165), ((3, -5), 60)]:
        assert agents.play(ticks).score().total == episode[0][1]


@given(st.integers(0, 1000), st.integers(1, 30), st.integers(1, 60))
def test_pruning_and_storing_change_no_score(seed, count, longest):
    def draws():
        rng = np.random.default_rng(seed)
        return lambda: (rng.integers(1, longest + 1), rng.normal())

    plain, pruned = Agents(count, draws()), Agents(count, draws())
    for _ in range(3):
        plain.play(40)
        pruned.play(40).prune()
    assert pruned.returns.latest(50) == plain.returns.latest(50)
    restored = EpisodeReturns(span=10**9)
    restored.restore(pruned.returns.snapshot())
    assert restored.latest(50) == plain.returns.latest(50)


def frozen(max_steps, **more):
    """A policy that does not change, so that the true mean return is known."""
    return small(max_steps, {"learning_rate": 0}, **more)


def test_lucky_first_episodes_make_no_best_model_and_stop_nothing(capsys):
    config = frozen(16_000, summary_freq=1000)
    result = tiltyard.train(config, env=f"{HERE}:lottery", seed=1, stop_at_reward=0.9)
    ticket = result.behaviors["Ticket"]
    assert result.ended_by == "max_steps"
    assert ticket.mean_reward == pytest.approx(0.2, abs=0.1)
    assert ticket.best_score == pytest.approx(0.2, abs=0.12)
    assert f"reward {ticket.mean_reward:.3f}" in capsys.readouterr().out


def test_the_first_summary_after_a_resume_is_like_the_last_before_it(capsys):
    tiltyard.train(frozen(8000, summary_freq=1000), env=f"{HERE}:lottery", seed=1)
    capsys.readouterr()
    tiltyard.train(resume=True, max_steps=9100)
    logged = dict(scalars("results/ppo/Ticket")["Environment/Cumulative Reward"])
    assert logged[9000] == pytest.approx(0.2, abs=0.1)  # though all that have ended won
    assert min(logged) > 6000
    assert re.search(rf"Step: 9000\..*Mean Reward: {logged[9000]:.3f}", capsys.readouterr().out)


def test_lucky_first_episodes_end_no_lesson(capsys):
    criteria = {"behavior": "Ticket", "threshold": 0.7, "min_lesson_length": 10}
    plan = [
        {"name": "easy", "value": 0, "completion_criteria": criteria},
        {"name": "hard", "value": 1},
    ]
    config = frozen(8000) | {"environment_parameters": {"level": {"curriculum": plan}}}
    tiltyard.train(config, env=f"{HERE}:lottery", seed=1)
    assert "lesson 'hard'" not in capsys.readouterr().out


@pytest.mark.parametrize("game", ["paid_as_a_group", "paid_before_deciding"])
def test_training_counts_every_reward_as_eval_does(capsys, game):
    (result,) = tiltyard.train(frozen(400), env=f"{HERE}:{game}").behaviors.values()
    assert (result.mean_reward, result.best_score) == (3, 3)
    assert scalars("results/ppo/Ticket")["Environment/Cumulative Reward"][-1][1] == 3
    capsys.readouterr()
    main(["eval", "results/ppo", "--env", f"{HERE}:{game}", "--json"])
    assert json.loads(capsys.readouterr().out)["mean_return"] == 3


def test_a_mates_reward_from_before_the_first_decision_does_not_count(capsys):
    game = f"{HERE}:paid_in_turns"
    (result,) = tiltyard.train(frozen(400), env=game).behaviors.values()
    assert result.mean_reward == pytest.approx((1 + 2) / 2, abs=0.02)
    capsys.readouterr()
    main(["eval", "results/ppo", "--env", game, "--json"])
    assert json.loads(capsys.readouterr().out)["mean_return"] == (1 + 2) / 2
