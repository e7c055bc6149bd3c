"""PPO's arithmetic, on numbers worked out by other means."""

import math
from unittest import mock

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tiltyard
from tiltyard.checkpoints import checkpoint
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.trainers import PPOSettings
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Steps
from tiltyard.learn.algorithms import ppo
from tiltyard.learn.policy import Policy, Weights, padded
from tiltyard.nets.heads import Distribution

from support import small
from support.tasks import Echo

SPEC = BehaviorSpec((ObservationSpec((3,)), ObservationSpec((2,))), ActionSpec(2, (3, 2)))
HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


def untrained(**network):
    settings = BehaviorSettings(network_settings={"hidden_units": 8, **network})
    return ppo.PPO(SPEC, settings).initial_state(np.random.default_rng(0)).networks


def act(actor, given, deterministic=False):
    policy = Policy(SPEC, np.random.default_rng(0), deterministic)
    policy.use(Weights(actor, (None, None)))
    return policy.act(given, np.zeros((len(given.agent), 0), np.float32))


def steps(n, spread=1.0):
    rng = np.random.default_rng(n)
    obs = tuple(spread * rng.standard_normal((n, *s.shape), np.float32) for s in SPEC.observations)
    return Steps.plain(SPEC, np.arange(n), obs, np.zeros(n, np.float32), np.zeros(n, bool))


def test_log_probabilities_and_entropy():
    branches = (jnp.log(jnp.array([[0.25, 0.75]])), jnp.log(jnp.array([[0.5, 0.5]])))
    distribution = Distribution(jnp.array([[1.0, 0.0]]), jnp.log(jnp.array([2.0, 1.0])), branches)
    expected = [-2 - math.log(2) - HALF_LOG_2PI, -HALF_LOG_2PI, math.log(0.75), math.log(0.5)]
    assert distribution.log_prob(jnp.array([[5.0, 0, 1, 0]]))[0].tolist() == pytest.approx(expected)
    gaussian = sum(0.5 * math.log(2 * math.pi * math.e * s**2) for s in (2, 1)) / 2
    discrete = -0.25 * math.log(0.25) - 0.75 * math.log(0.75) + math.log(2)
    assert distribution.entropy()[0] == pytest.approx(gaussian + discrete)


def loss_at(ratios, weight=0.0):
    """With all weights zero: unit Gaussians, even branches, and a value of 0."""
    networks = jax.tree.map(lambda w: jnp.zeros_like(w) + weight, untrained())
    now = np.array([-HALF_LOG_2PI, -HALF_LOG_2PI, -math.log(3), -math.log(2)])
    given = steps(3)
    batch = ppo.Minibatch(
        loss_mask=np.array([True, True, False]),
        memory=None,
        critic_inputs=None,
        critic_memory=None,
        obs=given.obs,
        action_mask=given.action_mask,
        action=np.zeros((3, 4)),
        log_prob=np.array([now - np.log(ratios)] * 3),
        advantage=np.array([1.0, -2.0, 99.0]),
        returns={"extrinsic": np.array([1.0, 3.0, 99.0])},
    )
    return ppo.loss(networks, batch, (None, None), ppo.Coefficients(0, 0.2, 0.01))


def test_the_loss_clips_each_dimension_by_itself():
    total, losses = loss_at([2.0, 0.5, 1.0, 1.1])
    policy, value = losses["Losses/Policy Loss"], losses["Losses/Value Loss"]
    gains = (1.2 + 0.5 + 1 + 1.1) - 2 * (2 + 0.8 + 1 + 1.1)
    entropy = 0.5 + HALF_LOG_2PI + math.log(6)
    assert (policy, value) == pytest.approx((-gains / 8, 5))
    assert total == pytest.approx(-gains / 8 + 0.5 * 5 - 0.01 * entropy)


def test_the_approximate_kl_adds_up_the_dimensions_and_the_clip_fraction_counts_them():
    _, losses = loss_at([2.0, 0.5, 1.0, 1.1])
    # The sum of r - 1 - log r. The logarithms of 2 and 0.5 cancel.
    assert losses["Policy/Approx KL"] == pytest.approx(1 - 0.5 + 0.1 - math.log(1.1), abs=1e-6)
    assert losses["Policy/Clip Fraction"] == 0.5


@pytest.mark.parametrize(
    ("values", "expected"),
    [([1, 3], 1), ([11, 13], 1), ([7, 7], 0), ([1.5, 2.5], 0.75), ([3, 1], -3)],
)
def test_explained_variance(values, expected):
    assert ppo.explained_variance(np.array(values), np.array([1.0, 3.0])) == expected


@pytest.mark.parametrize("ratio", [3.1, 300.0, 1e60])
def test_a_bad_choice_counts_at_most_three_times_however_much_likelier_it_has_become(ratio):
    ratios = [5.0, 1.0, ratio, 2.9]
    gains = (1.2 + 1 + 1.2 + 1.2) - 2 * (5 + 1 + 3 + 2.9)
    assert loss_at(ratios)[1]["Losses/Policy Loss"] == pytest.approx(-gains / 8)
    assert np.isfinite(jax.grad(lambda weight: loss_at(ratios, weight)[0])(0.0))


@pytest.mark.parametrize(("ratio", "expected"), [(0.6, 0), (0.5, 0), (0.05, math.log(10) / 4)])
def test_only_a_choice_that_lost_half_of_its_probability_is_pulled_back(ratio, expected):
    total, losses = loss_at([0.01, 1.0, ratio, 1.0])  # the first two actions are continuous
    entropy = 0.5 + HALF_LOG_2PI + math.log(6)
    others = losses["Losses/Policy Loss"] + 0.5 * losses["Losses/Value Loss"] - 0.01 * entropy
    assert total - others == pytest.approx(expected, abs=1e-5)


def test_schedules_fall_to_their_floors():
    linear = PPOSettings(learning_rate=1e-3, epsilon=0.3, beta=0.01)
    assert ppo.scheduled(linear, 0) == pytest.approx((1e-3, 0.3, 0.01))
    assert ppo.scheduled(linear, 0.5) == pytest.approx((5e-4, 0.2, 0.005005))
    assert ppo.scheduled(linear, 1.5) == (1e-10, 0.1, 1e-5)
    mixed = PPOSettings(learning_rate_schedule="constant", epsilon_schedule="linear")
    assert ppo.scheduled(mixed, 1) == (3e-4, 0.1, 0.005)


@pytest.mark.parametrize("agents", [1, 12, 70])
def test_replayed_log_probabilities_equal_those_recorded(agents):
    actor, given = untrained().actor, steps(agents)
    given.action_mask[::2, 1] = False
    decision = act(actor, given)
    action, log_prob, _ = decision.choices
    replayed, _ = actor(given.obs, given.action_mask, (None, None))
    np.testing.assert_allclose(replayed.log_prob(action), log_prob, atol=1e-5)
    np.testing.assert_allclose(replayed.entropy(), decision.entropy, atol=1e-5)
    np.testing.assert_allclose(
        decision.for_game.continuous, action[:, :2].clip(-3, 3) / 3, atol=1e-6
    )
    np.testing.assert_array_equal(decision.for_game.discrete, action[:, 2:])


def test_actions_are_drawn_with_their_probabilities_and_never_masked():
    given, bias = steps(20_000, spread=0), jnp.log(jnp.array([1.0, 100.0, 3.0]))
    actor = eqx.tree_at(lambda a: a.head.branches[0].bias, untrained().actor, bias)
    given.action_mask[:, 1] = False
    action = act(actor, given).choices.action
    counts = np.bincount(action[:, 2].astype(int))
    assert counts[1] == 0
    assert counts / 20_000 == pytest.approx([0.25, 0, 0.75], abs=0.01)
    assert action[:, :2].std(axis=0) == pytest.approx([1, 1], abs=0.02)


def test_deterministic_takes_the_likeliest_action():
    actor, given = untrained().actor, steps(12)
    action = act(actor, given, deterministic=True).choices.action
    likeliest, _ = actor(given.obs, given.action_mask, (None, None))
    np.testing.assert_allclose(action[:, :2], likeliest.mean, atol=1e-6)
    np.testing.assert_array_equal(action[:, 2], likeliest.branches[0].argmax(axis=1))


def test_agent_counts_share_few_shapes():
    sizes = {padded(n) for n in range(1, 5000)}
    assert len(sizes) < 20
    assert all(n <= padded(n) <= max(2 * n, 16) for n in range(1, 5000))


@pytest.mark.cpu
def test_actor_and_critic_apart_learn_what_they_do_together(local, monkeypatch):
    def trained():
        env = local(lambda seed: Echo(seed, continuous=1, branches=1))
        result = tiltyard.train(small(600), env=env, seed=1, force=True).behaviors["Task"]
        return checkpoint.read(result.checkpoint).tensors

    with mock.patch.object(ppo, "run_apart", wraps=ppo.run_apart) as parallel:
        apart = trained()
    monkeypatch.setattr(ppo.PPO, "_has_separate_critic", lambda self, state: False)
    assert parallel.call_count > 1
    for name, tensor in trained().items():
        np.testing.assert_allclose(apart[name], tensor, atol=1e-4, err_msg=name)
