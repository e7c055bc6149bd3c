"""Going on from trained networks: the skill stays, and a real change is still learned."""

from types import SimpleNamespace

import numpy as np
import pytest
from score_games import Model, score

import tiltyard
from tiltyard.checkpoints import checkpoint
from tiltyard.game import Agent, Behavior
from tiltyard.learn.algorithms import ppo
from tiltyard.learn.algorithms.auto import algorithm
from tiltyard.learn.algorithms.auto.warm_start import WarmStart

from support import small, small_auto
from support.games import many

CUES = np.random.default_rng(0).normal(size=(24, 6))


class Sorter(Agent):
    """Each cue has its own right choice. `shift` moves all of them on, to another choice."""

    def __init__(self, cues=24, shift=0, choices=3, bonus=0):
        super().__init__(Behavior("Sorter", observations=6, branches=[choices]))
        self.cues, self.shift, self.choices, self.bonus = cues, shift, choices, bonus

    def on_episode_begin(self):
        self.cue = int(self.academy.rng.integers(self.cues))

    def collect_observations(self, sensor):
        sensor.add(CUES[self.cue])

    def on_action_received(self, actions):
        is_right = actions.discrete[0] == (self.cue % 3 + self.shift) % self.choices
        self.add_reward(is_right + self.bonus * CUES[self.cue, 0])
        self.end_episode()


def going_on(config, **changes):
    flags = {"initialize_from": "old", "force": True, "seed": 2}
    return Model(tiltyard.train(config, env=many(Sorter, 8, **changes), **flags).model)


@pytest.mark.lengthy
@pytest.mark.learning
def test_auto_keeps_what_the_new_steps_do_not_show_and_learns_what_they_do(monkeypatch):
    game = many(Sorter, 8)
    assert (
        score(
            game, Model(tiltyard.train(small_auto(3000), env=game, run_id="old", seed=1).model), 300
        )
        > 0.95
    )

    for changes in {"shift": 1}, {"shift": 1, "choices": 4}:
        model = going_on(small_auto(30_000), **changes)
        assert score(many(Sorter, 8, **changes), model, 300) > 0.9

    few = {"cues": 3, "bonus": 5}
    assert score(game, going_on(small_auto(6000), **few), 300) > 0.75
    monkeypatch.setattr(algorithm, "RECIPE", algorithm.RECIPE._replace(anchor=0.0))
    assert score(game, going_on(small_auto(6000), **few), 300) < 0.55


class Runner(Agent):
    """Steps ahead or waits. The end of a path of 12 steps gives `prize`."""

    def __init__(self, prize=1.0):
        super().__init__(Behavior("Runner", observations=1, branches=[2]), max_step=30)
        self.prize = prize

    def on_episode_begin(self):
        self.place = 0

    def collect_observations(self, sensor):
        sensor.add(self.place / 12)

    def on_action_received(self, actions):
        self.place += actions.discrete[0]
        if self.place == 12:
            self.add_reward(self.prize)
            self.end_episode()


@pytest.mark.lengthy
@pytest.mark.learning
def test_auto_brings_its_values_to_a_smaller_reward_before_the_policy_may_move(monkeypatch):
    tiltyard.train(small_auto(4000), env=many(Runner, 8), run_id="old", seed=1)

    def mean_value():
        config = small_auto(8000, checkpoint_interval=1200, keep_checkpoints=-1)
        flags = {"initialize_from": "old", "force": True, "seed": 2}
        result = tiltyard.train(config, env=many(Runner, 8, prize=0.05), **flags)
        assert score(many(Runner, 8), Model(result.model), 50) == 1
        (early,) = result.folder.glob("Runner/Runner-12??.safetensors")
        return checkpoint.read(early).tensors["target.scale.mean"].item()

    assert mean_value() == pytest.approx(0.047, abs=0.015)
    monkeypatch.setattr(algorithm, "RECIPE", algorithm.RECIPE._replace(calibration=0.0))
    assert mean_value() > 0.3


def test_the_first_update_waits_for_whole_episodes_but_not_for_ever():
    def buffer(steps, begun):
        ages = np.arange(steps) >= begun
        return SimpleNamespace(filled=SimpleNamespace(age=ages), agents=20, decisions=steps)

    warm = WarmStart.of(SimpleNamespace(actor=None), 50_000, 10**6, algorithm.RECIPE)
    warm = warm.having_played(buffer(5000, begun=39), pace=1)
    assert warm.is_waiting
    ready = warm.having_played(buffer(5020, begun=40), pace=1)
    assert not ready.is_waiting
    phases = [(ready.is_calibrating(n), ready.is_frozen(n)) for n in (5020, 5700, 6300)]
    assert phases == [(True, True), (False, True), (False, False)]
    for steps in 19_000, 19_020:
        warm = warm.having_played(buffer(steps, begun=20), pace=1)
    assert not warm.is_waiting


def test_ppo_fits_its_values_to_the_new_rewards_before_the_policy_learns_from_them(monkeypatch):
    config = small(400, {"num_epoch": 10})
    tiltyard.train(config, env=many(Sorter, 8), run_id="old", seed=1)
    explained, measure = [], ppo.explained_variance
    monkeypatch.setattr(
        ppo, "explained_variance", lambda *both: explained.append(measure(*both)) or 0
    )

    going_on(config, bonus=2)
    assert explained[-1] > 0.5
    monkeypatch.setattr(ppo.PPO, "forget_rewards", lambda *_: None)
    going_on(config, bonus=2)
    assert explained[-1] < 0.1
