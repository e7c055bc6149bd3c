"""What `auto` does with only discrete actions: the critic as the policy, sparsity and traces."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from score_games import Model, record, score

import tiltyard
from tiltyard.checkpoints import checkpoint
from tiltyard.core.specs import ActionSpec
from tiltyard.game import Agent, Behavior
from tiltyard.learn.algorithms.auto import algorithm, choices, sparsity, targets
from tiltyard.learn.algorithms.auto.critic import QNetwork

from support import small_auto
from support.games import Quiz, many

SHARES = st.floats(0, 1, width=32)


@given(arrays(np.float32, (3, 2), elements=SHARES), SHARES)
def test_a_return_goes_on_as_far_as_the_policy_agrees(agreement, least):
    shares = targets.shares_of_lengths(agreement, least)
    first, second, _ = least + (1 - least) * agreement
    np.testing.assert_allclose(shares, [1 - first, first * (1 - second), first * second], atol=1e-6)


def test_weights_shrink_to_zero_and_not_past_it():
    q = QNetwork(np.random.default_rng(0), 4, 4, 2, ActionSpec(0, (3,)), 1)
    row = np.float32([-1, -0.05, 0.2, 0.5])
    q = jax.tree.map(lambda each: np.resize(row, each.shape), q)
    shrunk = sparsity.shrunk(q, first=0.3, hidden=0.1)
    first, hidden = shrunk.stack.layers
    assert first.weight[0] == pytest.approx([-0.7, 0, 0, 0.2])
    assert hidden.weight[0] == pytest.approx([-0.9, 0, 0.1, 0.4])
    np.testing.assert_array_equal([first.bias, hidden.bias, shrunk.head.weight[0]], [row] * 3)


@pytest.mark.parametrize(("noise", "expected"), [(0, 2), (10, 5)])
def test_the_typical_difference_is_of_allowed_choices_and_above_the_noise(noise, expected):
    scores, mask = np.float32([[1, 99, 5]]), np.array([[True, False, True]])
    found = choices.typical_difference(scores, mask, np.ones(1), noise, ActionSpec(0, (3,)))
    assert found == pytest.approx(expected, rel=1e-3)


def tensors_of(result):
    (behavior,) = result.behaviors.values()
    return checkpoint.read(behavior.checkpoint).tensors


def is_the_critic(result):
    tensors, layer = tensors_of(result), "stack.layers.0.weight"
    actor, critic = tensors[f"networks.actor.body.{layer}"], tensors[f"target.twins.0.{layer}"]
    is_near = actor.shape == critic.shape and np.allclose(actor, critic, atol=0.02)
    assert is_near == bool(tensors["target.greedy.updates"])
    return is_near


@pytest.mark.lengthy
@pytest.mark.learning
def test_the_critic_becomes_the_policy_once_cloning_has_ended():
    game = many(Quiz, branches=2)
    cloning = {"demo_path": str(record(game, "demos", 100)), "steps": 800}
    cloned = tiltyard.train(small_auto(600, behavioral_cloning=cloning), env=game, seed=1)
    assert not is_the_critic(cloned)
    later = tiltyard.train(env=game, resume=True, max_steps=1500)
    assert is_the_critic(later)
    assert score(game, Model(later.model), 200) > 0.9


@pytest.mark.lengthy
@pytest.mark.learning
def test_a_critic_of_another_width_teaches_an_actor():
    game = many(Quiz, branches=2)
    result = tiltyard.train(small_auto(1000, {"critic_units": 48}), env=game, seed=1)
    assert not is_the_critic(result)
    assert score(game, Model(result.model), 200) > 0.9


class Distracted(Agent):
    """It should say whether the first two of 100 signs are the same."""

    def __init__(self):
        super().__init__(Behavior("Distracted", observations=100, branches=[2]))

    def collect_observations(self, sensor):
        self.signs = self.academy.rng.choice([-1, 1], 100)
        sensor.add(self.signs)

    def on_action_received(self, actions):
        self.add_reward(actions.discrete[0] == (self.signs[0] == self.signs[1]))
        self.end_episode()


class Climber(Agent):
    """It takes 0.7 at once, or 1 after two steps on a ridge, where a wrong choice costs 1."""

    def __init__(self):
        super().__init__(Behavior("Climber", observations=3, branches=[4]))

    def on_episode_begin(self):
        self.place = 0

    def collect_observations(self, sensor):
        sensor.add(np.eye(4)[self.place, :3])

    def on_action_received(self, actions):
        if actions.discrete[0] != self.place:
            self.add_reward(-1 if self.place else 0.7)
            self.end_episode()
            return
        self.place += 1
        if self.place == 3:
            self.add_reward(1)
            self.end_episode()


def learned(game, steps, seed=2, **hyperparameters):
    config = small_auto(steps, hyperparameters)
    result = tiltyard.train(config, env=game, seed=seed, force=True)
    return score(game, Model(result.model), 400)


@pytest.mark.lengthy
@pytest.mark.learning
def test_sparsity_finds_the_few_observations_that_matter(monkeypatch):
    assert learned(many(Distracted), 1100) > 0.95
    monkeypatch.setattr(algorithm, "RECIPE", algorithm.RECIPE._replace(sparsity=0.0))
    assert learned(many(Distracted), 1100) < 0.8


@pytest.mark.lengthy
@pytest.mark.learning
def test_the_falls_of_exploration_do_not_keep_it_from_the_ridge():
    assert learned(many(Climber), 12_000, steps_per_update=1) > 0.95
    assert learned(many(Climber), 12_000, steps_per_update=1, n_steps=3) < 0.75


class Gambler(Agent):
    """The right choice is the sign of an observation. It pays 1, and luck adds as much."""

    def __init__(self, luck):
        self.luck = luck
        super().__init__(Behavior("Gambler", observations=2, branches=[2]))

    def collect_observations(self, sensor):
        self.seen = self.academy.rng.uniform(-1, 1, 2)
        sensor.add(self.seen)

    def on_action_received(self, actions):
        is_right = actions.discrete[0] == (self.seen[0] > 0)
        self.add_reward(is_right + self.luck * self.academy.rng.normal())
        self.end_episode()


@pytest.mark.lengthy
@pytest.mark.learning
def test_the_mean_of_the_weights_plays_better_and_changes_nothing_in_training(monkeypatch):
    def trained():
        hyper = {"learning_rate": 0.01, "learning_rate_schedule": "constant"}
        hyper |= {"batch_size": 2, "steps_per_update": 1}
        config = small_auto(6000, hyper, checkpoint_interval=200, keep_checkpoints=10)
        result = tiltyard.train(config, env=many(Gambler, luck=1), seed=1, force=True)
        models = result.folder.glob("Gambler/Gambler-[0-9]*.onnx")
        scores = [score(many(Gambler, luck=0), Model(model), 200) for model in models]
        return np.mean(scores), tensors_of(result)["target.twins.0.head.weight"]

    of_the_mean, critic = trained()
    monkeypatch.setattr(algorithm, "RECIPE", algorithm.RECIPE._replace(averaged=0.0))
    of_the_newest, same_critic = trained()
    np.testing.assert_array_equal(critic, same_critic)
    assert of_the_mean > 0.9
    assert 1 - of_the_mean < 0.8 * (1 - of_the_newest)
