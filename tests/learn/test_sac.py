"""SAC's arithmetic, on numbers worked out by other means."""

import math
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tiltyard
from tiltyard.checkpoints import checkpoint, folder
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.learn import optimization
from tiltyard.learn.algorithms import sac
from tiltyard.nets.heads import Distribution

from support import small
from support.tasks import Echo

SPEC = BehaviorSpec((ObservationSpec((1,)),), ActionSpec(1, (2, 2)))
Q1, Q2, VALUE, TARGET = [1, 3, 2, 6], [4, 0, 1, 1], 0.5, 10.0
ALPHAS = 0.5, 0.1, 0.2
NOISE, MEAN, STD = 0.5, 0.2, 0.6


def constant_networks():
    """With all weights zero, each network gives its last bias."""
    settings = BehaviorSettings(trainer_type="sac", network_settings={"hidden_units": 4})
    state = jax.tree.map(
        jnp.zeros_like, sac.SAC(SPEC, settings).initial_state(np.random.default_rng(0))
    )

    def biases(s):
        head, critics = s.networks.actor.head, s.networks.critic
        values = [
            c.heads["extrinsic"].bias for c in (critics.q1, critics.q2, critics.value, s.target)
        ]
        gaussian = [head.continuous.mean.bias, head.continuous.log_std.bias]
        return [*values, *gaussian, head.branches[0].bias, critics.log_entropy_weights]

    values = [
        Q1,
        Q2,
        [VALUE],
        [TARGET],
        [MEAN],
        [math.log(STD)],
        np.log([0.25, 0.75]),
        np.log(ALPHAS),
    ]
    return eqx.tree_at(biases, state, [jnp.array(value, float) for value in values])


BATCH = sac.Minibatch(
    loss_mask=np.array([True, True, False]),
    obs=(np.zeros((3, 1)),),
    action_mask=np.ones((3, 4), bool),
    action=np.array([[0.0, 1, 0], [0, 0, 1], [0, 0, 0]]),
    memory=None,
    next_obs=(np.zeros((3, 1)),),
    next_memory=None,
    rewards=np.array([[1.0], [2], [99]]),
    discounts=np.array([[0.9], [0], [0.9]]),
    noise=np.full((3, 1), NOISE),
)
SQUASHED = math.tanh(MEAN + STD * NOISE)
LOG_PI = (
    math.log(math.exp(-(NOISE**2) / 2) / (STD * math.sqrt(2 * math.pi)) / (1 - SQUASHED**2)),
    0.25 * math.log(0.25) + 0.75 * math.log(0.75),
    math.log(0.5),
)


def test_the_losses_of_a_hybrid_action():
    state = constant_networks()
    _, losses = sac.loss(state.networks, state.target, BATCH, (None,))
    backups = np.array([1 + 0.9 * TARGET, 2])
    continuous, *discrete = np.multiply(ALPHAS, LOG_PI)
    expected_q1, expected_q2 = (
        (0.25 * 1 + 0.75 * 3) + (2 + 6) / 2,
        0.25 * 4 + 1,
    )  # over both branches
    soft_value = min(expected_q1, expected_q2) / 2 - continuous - np.mean(discrete)
    assert losses == pytest.approx(
        {
            "Losses/Q1 Loss": 0.5 * np.mean((backups - [(3 + 2) / 2, (1 + 6) / 2]) ** 2),
            "Losses/Q2 Loss": 0.5 * np.mean((backups - [(0 + 1) / 2, (4 + 1) / 2]) ** 2),
            "Losses/Value Loss": 0.5 * (VALUE - soft_value) ** 2,
            "Losses/Policy Loss": continuous + sum(discrete) - expected_q1,
            "Policy/Continuous Entropy Coeff": 0.5,
            "Policy/Discrete Entropy Coeff": 0.15,
            "Policy/Extrinsic Value": VALUE,
        },
        rel=1e-5,
    )


def test_each_loss_reaches_only_its_own_network():
    state = constant_networks()
    critics = jax.jit(jax.grad(lambda n: sac.loss(n, state.target, BATCH, (None,))[0]))(
        state.networks
    ).critic
    errors = np.array([2.5 - 10, 3.5 - 2]) / 4  # over two rows and two branches
    assert critics.q1.heads["extrinsic"].bias == pytest.approx(errors[[1, 0, 0, 1]])
    targets = [-1, 0.2 * math.log(2), 0.2 * math.log(2)]
    assert critics.log_entropy_weights == pytest.approx(-np.add(LOG_PI, targets), rel=1e-5)


def test_the_slow_copy_moves_by_tau():
    state, _ = jax.jit(sac.gradient_step)(
        constant_networks(), BATCH, sac.Constants((None,), 0.0, 0.1)
    )
    assert state.target.heads["extrinsic"].bias == pytest.approx(0.9 * TARGET + 0.1 * VALUE)


def test_a_saturated_action_has_a_finite_log_probability():
    _, log_pi = sac.sample_squashed(
        Distribution(jnp.array([[30.0]]), jnp.zeros((1, 1)), ()), jnp.zeros((1, 1))
    )
    assert log_pi[0, 0] == pytest.approx(60 - math.log(4) - 0.5 * math.log(2 * math.pi))


@pytest.mark.parametrize("interrupted", [False, True])
def test_updates_come_at_their_rates_and_a_time_limit_keeps_the_future(
    local, monkeypatch, interrupted
):
    counts, seen = {}, []

    def watch(step, state, *, batches, gather, **others):
        counts[step.__qualname__] = counts.get(step.__qualname__, 0) + len(batches)
        seen.extend([gather(batches)] if step is sac.gradient_step else [])
        return state, {}

    class Game(Echo):
        def step(self, actions):
            report = super().step(actions)
            for ended in report.terminals.values():
                ended.interrupted[:] = interrupted
            return report

    monkeypatch.setattr(optimization, "run_minibatches", watch)
    hyper = {
        "buffer_init_steps": 1000,
        "steps_per_update": 2.5,
        "reward_signal_steps_per_update": 50,
    }
    signals = {"extrinsic": {"gamma": 0.5}, "rnd": {"gamma": 0.25}}
    config = small(3000, hyper, trainer_type="sac", reward_signals=signals)
    tiltyard.train(config, env=local(lambda seed: Game(seed, continuous=1)))
    assert counts == pytest.approx({"gradient_step": 2000 / 2.5, "RND.step": 2000 / 50}, rel=0.07)
    assert (seen[-1].discounts == [0.5 * interrupted, 0.25]).all()
    assert (seen[-1].next_obs[0][..., 1] == 0.25).all()  # the final observation, of age 1


@pytest.mark.lengthy
def test_without_its_buffer_a_trained_policy_waits_for_its_critics():
    def weights(**flags):
        config = small(1200, {"steps_per_update": 1}, trainer_type="sac", checkpoint_interval=280)
        tiltyard.train(config, env="line", seed=1, **flags)
        paths = folder.checkpoints(Path("results", flags["run_id"], "Line"))
        return [checkpoint.read(path).tensors for path in paths]

    *_, source = weights(run_id="source")
    early, *_, last = weights(run_id="next", initialize_from="source")
    actor, critic = (
        "networks.actor.body.stack.layers.0.bias",
        "networks.critic.q1.heads.extrinsic.bias",
    )
    assert (early[actor] == source[actor]).all()
    assert (early[critic] != source[critic]).all()
    assert (last[actor] != source[actor]).any()
