"""The arithmetic of curiosity, RND, GAIL and cloning, on numbers worked out by other means."""

import math
import threading

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Demonstration
from tiltyard.learn import cloning, optimization
from tiltyard.learn.algorithms.base import UpdateContext
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.rewards import curiosity, gail
from tiltyard.learn.rewards.base import Constants
from tiltyard.learn.rewards.rnd import RND
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scaling

SPEC = BehaviorSpec((ObservationSpec((1,)),), ActionSpec(1, (2, 4)))
NARROW = {"network_settings": {"hidden_units": 1, "num_layers": 1}}
RNG = np.random.default_rng(0)


def table(rows=2, action=(1.5, 1, 3)):
    obs, last = np.arange(1, rows + 1, dtype=np.float32)[:, None], np.arange(rows) == rows - 1
    actions, action_mask = np.float32([action] * rows), np.ones((rows, 6), bool)
    demo = Demonstration((obs,), actions, 0 * obs[:, 0], last, last, action_mask)
    return Table.of_demonstration(SPEC, demo)


def swish(x):
    return x / (1 + math.exp(-x))


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def made(kind, name, *demos, **settings):
    behavior = BehaviorSettings(reward_signals={name: NARROW | settings})
    signal = kind(SPEC, behavior, behavior.reward_signals.active[name], *demos)
    return signal, jax.tree.map(jnp.zeros_like, signal.model(RNG))


def setting(tree, where, *values):
    arrays = [jnp.full_like(old, new) for old, new in zip(where(tree), values, strict=True)]
    return eqx.tree_at(where, tree, arrays)


def test_a_value_that_hardly_varies_does_not_blow_up_the_slope_penalty():
    signal, _ = made(gail.GAIL, "gail", table(), demo_path="unused")
    judge = signal.model(np.random.default_rng(0)).networks
    batch = signal.minibatches(table(), np.zeros((1, 4), int), np.random.default_rng(0))
    batch = jax.tree.map(lambda column: column[0], batch)
    scaling = Scaling(np.float32([1]), np.float32([1e-6]))
    assert 0 < gail.slope_penalty(judge, batch, (scaling,)) < 10  # a flat discriminator pays 10


def test_curiosity_rewards_its_forward_error_up_to_a_limit_once_it_has_learned():
    signal, state = made(curiosity.Curiosity, "curiosity")
    state = setting(state, lambda s: [s.networks.features.stack.layers[0].weight], 1)
    inputs = signal.inputs(table(), np.array([0]))
    assert inputs.action.tolist() == [[1.5, 0, 1, 0, 0, 0, 1]]
    forward, inverse = 0.5 * swish(2) ** 2, 1.5**2 + math.log(2) + math.log(4)
    total, losses = curiosity.loss(state.networks, inputs, (None,))
    assert list(losses.values()) == pytest.approx([forward, inverse])
    assert total == pytest.approx(2 * forward + 8 * inverse)
    assert signal.reward(state, inputs, Constants((None,), 0, 0.1)) == 0
    state = setting(state, lambda s: [s.adam.count], 1)
    rewards = [signal.reward(state, inputs, Constants((None,), 0, s))[0] for s in (0.1, 0.0, 4.0)]
    assert rewards == pytest.approx([forward, forward, 1 / 4])


def test_rnd_rewards_the_squared_error_and_leaves_its_target_alone():
    signal, state = made(RND, "rnd")
    state = setting(state, lambda s: [s.target.stack.layers[0].weight], 3)
    obs, c = signal.inputs(table(), np.array([0, 1])), Constants((None,), 0.1, 1)
    assert signal.reward(state, obs, c) == pytest.approx([swish(3) ** 2, swish(6) ** 2])
    after, losses = jax.jit(signal.step)(state, obs, c)
    assert losses["Losses/RND Loss"] == pytest.approx((swish(3) ** 2 + swish(6) ** 2) / 2)
    assert after.networks.stack.layers[0].weight == pytest.approx(
        0.1, rel=1e-4
    )  # Adam's first step
    assert after.target.stack.layers[0].weight == 3


def between(policy, expert, weight, code=0):
    def seen(value):
        return gail.Inputs((np.float32([[value]]),), np.zeros((1, 0), np.float32))

    return gail.Minibatch(seen(policy), seen(expert), seen(weight), np.zeros((3, 1, code)))


def test_the_discriminators_reward_loss_and_slope():
    signal, state = made(gail.GAIL, "gail", table(), demo_path="")
    state = setting(
        state, lambda s: [s.networks.body.stack.layers[0].weight, s.networks.output.weight], 1, 2
    )

    def verdict(x):
        return sigmoid(2 * swish(x))

    reward = signal.reward(state, signal.inputs(table(), np.array([0])), Constants((None,), 0, 1))
    assert reward == pytest.approx(-math.log(1 - verdict(1)))
    total, losses = gail.loss(state.networks, between(-1, 2, 0.25), (None,))
    mixed = 0.25 * -1 + 0.75 * 2
    slope = (verdict(mixed + 1e-5) - verdict(mixed - 1e-5)) / 2e-5
    parts = [-math.log(verdict(2)) - math.log(1 - verdict(-1)), 10 * (slope - 1) ** 2]
    assert list(losses.values()) == pytest.approx([*parts, verdict(-1), verdict(2)], rel=1e-4)
    assert total == pytest.approx(sum(parts), rel=1e-4)


def test_vail_raises_beta_while_its_code_says_too_much():
    signal, state = made(gail.GAIL, "gail", table(), demo_path="", use_vail=True)
    neck = lambda s: s.networks.bottleneck  # noqa: E731
    state = setting(state, lambda s: [neck(s).mean.bias, neck(s).std, neck(s).beta], 0.5, 2, 0.1)
    step, c = jax.jit(signal.step), Constants((None,), 0.0, 1)
    after, losses = step(state, between(0, 0, 0, code=128), c)
    kl = -128 * (1 + math.log(4) - 0.5 * 0.25 - 0.5 * 0.25 - 4)
    assert losses["Losses/GAIL KL Loss"] == pytest.approx(kl, rel=1e-5)
    assert neck(after).beta == pytest.approx(0.1 + 0.0005 * (kl - 0.5), rel=1e-5)
    silent = setting(state, lambda s: [neck(s).mean.bias, neck(s).std, neck(s).beta], 0, 1, 0)
    assert neck(step(silent, between(0, 0, 0, code=128), c)[0]).beta == 0


def test_gail_compares_actions_as_the_game_received_them_and_scales_by_the_demos():
    demos = table(3, action=(0.5, 1, 3))
    network = {"network_settings": {"normalize": True}}
    signal, _ = made(gail.GAIL, "gail", demos, demo_path="", use_actions=True, **network)
    batch = signal.minibatches(table(), np.zeros((1, 50), int), RNG)
    assert batch.policy.action[0, 0].tolist() == [1.5 / 3, 0, 1, 0, 0, 0, 1, 1]  # and it was fatal
    assert np.unique(batch.expert.action[0], axis=0).tolist() == [
        [0.5, 0, 1, 0, 0, 0, 1, d] for d in (0, 1)
    ]
    assert signal.initial_state(RNG).normalizers[0].mean == pytest.approx((1 + 2) / 2)


@pytest.mark.parametrize(("trainer", "received"), [("ppo", 1.2 / 3), ("sac", math.tanh(1.2))])
def test_cloning_compares_a_sample_as_the_game_would_receive_it(trainer, received):
    actor = jax.tree.map(jnp.zeros_like, Actor(RNG, SPEC, BehaviorSettings(trainer_type=trainer)))
    actor = setting(actor, lambda a: [a.head.continuous.mean.bias], 0.2)
    action, one = np.float32([[0.9, 1, 3], [9, 0, 0]]), np.ones((2, 1))
    total, _ = cloning.loss(
        actor, cloning.Minibatch(np.array([True, False]), (one,), None, action, one), (None,)
    )
    assert total == pytest.approx((received - 0.9) ** 2 + (math.log(2) + math.log(4)) / 2)


@pytest.mark.parametrize(
    ("settings", "step", "shape", "rate"),
    [
        ({}, 900, (3 * 3, 32), 0.01),
        ({"batch_size": 500, "num_epoch": 2, "strength": 0.5}, 900, (2, 100), 0.005),
        ({"samples_per_update": 70, "steps": 1000}, 900, (3 * 2, 32), 0.001),
        ({"steps": 1000}, 1000, None, None),
    ],
)
def test_how_much_is_cloned(monkeypatch, settings, step, shape, rate):
    runs = []

    def watch(step, state, *, batches, constants, **others):
        runs.append((batches.shape, constants[1]))
        return state, {}

    monkeypatch.setattr(optimization, "run_minibatches", watch)
    hyper = {"batch_size": 32, "learning_rate": 0.01}
    behavior = BehaviorSettings(
        hyperparameters=hyper, behavioral_cloning={"demo_path": ""} | settings
    )
    cloning.Cloning(SPEC, behavior, table(101)).update(
        None, 1, UpdateContext((None,), step, RNG, threading.Event())
    )
    assert runs == ([(shape, pytest.approx(rate))] if shape else [])
