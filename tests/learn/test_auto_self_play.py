"""Self-play by `auto`."""

import kuhn
import numpy as np
import pytest
import safetensors.numpy

import tiltyard
from tiltyard.game import Agent, Behavior
from tiltyard.learn.algorithms.auto import algorithm

from support import small_auto
from support.games import duels


class Hand(Agent):
    """Rock, paper, scissors, in which a win with rock pays double. It is best to mix 1:2:1."""

    PAYS = ((0, -1, 2), (1, 0, -1), (-2, 1, 0))

    def collect_observations(self, sensor):
        sensor.add(1)

    def on_action_received(self, actions):
        self.shown = actions.discrete[0]


def hands(academy, names=("Hand", "Hand")):
    behaviors = [Behavior(n, observations=1, branches=[3], team=i) for i, n in enumerate(names)]
    pairs = [[academy.add(Hand(behavior)) for behavior in behaviors] for _ in range(4)]

    @academy.on_post_step
    def settle():
        for pair in pairs:
            for hand, other in (pair, pair[::-1]):
                hand.add_reward(Hand.PAYS[hand.shown][other.shown])
                hand.end_episode()


def exploitability(model):
    choices = np.ravel(tiltyard.load(model, seed=1)(np.ones((20_000, 1))))
    return (Hand.PAYS @ (np.bincount(choices, minlength=3) / len(choices))).max()


@pytest.mark.lengthy
@pytest.mark.learning
def test_it_mixes_where_a_greedy_policy_goes_round_in_circles(monkeypatch):
    def trained(run_id):
        config = small_auto(40_000, {"learning_rate": 1e-3, "buffer_size": 0}, self_play={})
        return tiltyard.train(config, env=hands, seed=1, run_id=run_id).model

    assert exploitability(trained("mixing")) < 0.2  # an even mix has 0.33
    greedy = algorithm.SELF_PLAY._replace(temperature=0.005)
    monkeypatch.setattr(algorithm, "SELF_PLAY", greedy)
    assert exploitability(trained("greedy")) > 0.5


@pytest.mark.lengthy
def test_both_sides_learn_at_once_and_a_resume_has_the_snapshots():
    def game(academy):
        return hands(academy, ("Left", "Right"))

    config = small_auto(600, self_play={"save_steps": 200, "team_change": 10**6})
    first = tiltyard.train(config, env=game, seed=1).behaviors
    again = tiltyard.train(env=game, resume=True, max_steps=900).behaviors
    for name in ("Left", "Right"):
        old, new = (safetensors.numpy.load_file(run[name].checkpoint) for run in (first, again))
        assert 0 < old["adam.count"] < new["adam.count"]
        assert new["self_play.snapshots.1.elo"] != 1200
        assert again[name].best_step >= first[name].steps


@pytest.mark.lengthy
@pytest.mark.learning
def test_it_learns_a_duel_with_continuous_actions():
    model = tiltyard.train(small_auto(8000, self_play={}), env=duels(), seed=1).model
    match = tiltyard.evaluate(model, duels(), against="random", episodes=200, seed=1)
    assert match["wins"] > 170  # by chance: 80


def test_the_exploitability_of_kuhn_poker_is_exact():
    third = 1 / 3
    by_card = [(0, third, 0, 0), (0, 0, third, third), (0, 1, 1, 1)]  # as in kuhn.HISTORIES
    states = [(card, history) for card in range(3) for history in kuhn.HISTORIES]
    equilibrium = dict(zip(states, np.ravel(by_card), strict=True))
    assert kuhn.exploitability(equilibrium) == pytest.approx(0, abs=1e-9)
    assert kuhn.exploitability(dict.fromkeys(states, 0.5)) == pytest.approx(11 / 24)
