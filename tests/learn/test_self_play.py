"""Turns, snapshots and ratings. Weights are stood in for by the step at which they were taken."""

import logging

import numpy as np
import pytest

from tiltyard.config.behavior import SelfPlaySettings
from tiltyard.learn.self_play import League, SelfPlay


class FakePolicy:
    def use(self, weights):
        self.weights = weights


class Behavior:
    def __init__(self, league, teams, prioritized=False, **settings):
        self.step = 0
        settings = SelfPlaySettings(**{"save_steps": 10, "swap_steps": 5, "window": 3} | settings)
        rng = np.random.default_rng(0)
        self.self_play = SelfPlay(
            settings,
            latest=lambda: self.step,
            new_policy=FakePolicy,
            rng=rng,
            prioritized=prioritized,
        )
        for team in teams:
            league.join(self.self_play, team)

    def play(self, own=0, opposing=0, retired=False):
        self.step += own
        self.self_play.opponent_steps += opposing
        self.self_play.advance(self.step, retired)
        return self.self_play.opponents.get(1)


def test_opponents_come_from_the_window_or_are_the_latest_at_the_given_ratio():
    behavior = Behavior(League(), [0, 1], play_against_latest_model_ratio=0.25)
    for _ in range(5):
        assert behavior.play(own=11, opposing=1).policy.weights == 0  # not yet time to swap
    behavior.play(own=1)
    drawn = [behavior.play(opposing=6).policy.weights for _ in range(2000)]
    weights, counts = np.unique(drawn, return_counts=True)
    assert weights.tolist() == [33, 44, 55, 56]
    assert counts / 2000 == pytest.approx([0.25] * 4, abs=0.03)


def test_a_rating_moves_by_the_surprise_and_a_snapshot_pays_for_it():
    league = League()
    behavior = Behavior(league, [0, 1], play_against_latest_model_ratio=0, initial_elo=1000)
    behavior.self_play.elo += 400  # so it should win 10 games in 11
    league.rate(behavior.self_play, 1)
    (snapshot,) = behavior.self_play.pool.snapshots
    assert (behavior.self_play.elo, snapshot.elo) == pytest.approx((1400 + 1 / 11, 1000 - 1 / 11))
    league.rate(behavior.self_play, 0.5)
    assert behavior.self_play.elo == pytest.approx(1400 + 1 / 11 + 0.5 - 10 / 11, abs=1e-3)


def test_beating_ones_own_latest_weights_changes_nothing():
    league = League()
    behavior = Behavior(league, [0, 1], play_against_latest_model_ratio=1)
    league.rate(behavior.self_play, 1)
    assert behavior.self_play.elo == 1200


def test_different_behaviors_have_their_own_turns_and_rate_each_other():
    league = League()
    striker = Behavior(league, [4], team_change=100)
    goalie = Behavior(league, [1], team_change=30, play_against_latest_model_ratio=1)
    league.rate(striker.self_play, 1)
    assert (striker.self_play.elo, goalie.self_play.elo) == (1200.5, 1199.5)
    turns = []
    for behavior, steps in [
        (striker, 100),
        (striker, 1),
        (goalie, 30),
        (goalie, 1),
        (striker, 100),
    ]:
        behavior.play(steps)
        turns.append((league.change_team(), league.is_learning(4)))
    assert turns == [(False, True), (True, False), (False, False), (True, True), (False, True)]
    striker.play(retired=True)
    assert league.change_team()
    goalie.play(1000)
    assert not league.change_team()  # nobody else is left to learn


def test_one_team_alone_is_pointed_out_once(caplog):
    league = League()
    Behavior(league, [0], team_change=1).play(5)
    with caplog.at_level(logging.WARNING):
        assert not league.change_team()
        assert not league.change_team()
    assert caplog.text.count("self_play has no opponent") == 1


@pytest.mark.parametrize("window", [3, 20])
def test_auto_draws_the_snapshots_that_it_loses_to_also_after_a_resume(window):
    league = League()
    settings = {"prioritized": True, "play_against_latest_model_ratio": 0, "window": window}
    behavior = Behavior(league, [0, 1], **settings)
    behavior.play(own=11)
    behavior.play(own=11)
    for _ in range(300):
        league.rate(behavior.self_play, float(behavior.play(opposing=6).policy.weights != 11))
    resumed = Behavior(League(), [], **settings)
    resumed.self_play.load(22, behavior.self_play.pool, behavior.self_play.state)
    resumed.self_play.join(1)
    drawn = [resumed.play(opposing=6).policy.weights for _ in range(500)]
    assert drawn.count(11) > 400
    assert set(drawn) == {0, 11, 22}


def test_a_resumed_league_keeps_the_turn_of_a_team_that_has_not_appeared_yet(caplog):
    league = League([1, 0])
    Behavior(league, [0]).play(retired=True)
    league.change_team()
    assert league.order == [1, 0]
    assert "no opponent" not in caplog.text
