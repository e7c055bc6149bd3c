"""Acting in NumPy against its plain twin, the compiled actor."""

import equinox as eqx
import jax
import numpy as np
import pytest

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Steps
from tiltyard.learn.policy import Policy, Weights
from tiltyard.nets import numpy_actor
from tiltyard.nets.layers import SwishStack
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scaling

VECTORS = (ObservationSpec((3,)), ObservationSpec((0,)), ObservationSpec((2,)))


def actor_of(trainer, spec, **network):
    settings = {"trainer_type": trainer, "network_settings": {"hidden_units": 16} | network}
    rng = np.random.default_rng(0)
    actor = Actor(rng, spec, BehaviorSettings.model_validate(settings))
    return jax.tree.map(lambda w: np.float32(w + 0.2 * rng.standard_normal(w.shape)), actor)


@pytest.mark.parametrize(("trainer", "square"), [("ppo", 0), ("sac", 0), ("auto", 0), ("auto", 1)])
@pytest.mark.parametrize("actions", [ActionSpec(2), ActionSpec(0, (3,)), ActionSpec(1, (2, 4))])
def test_both_decide_alike(monkeypatch, trainer, square, actions):
    spec, rng, n = BehaviorSpec(VECTORS, actions), np.random.default_rng(1), 40
    scaling = Scaling(np.float32([1, 0, -1]), np.float32([0.1, 1, 2]))
    actor = jax.tree.map(lambda w: w if w.ndim else np.float32(square), actor_of(trainer, spec))
    weights = Weights(actor, (scaling, None, None))
    obs = tuple(rng.standard_normal((n, *sensor.shape), np.float32) for sensor in VECTORS)
    obs[2][0, 0] = np.nan
    steps = Steps.plain(spec, np.arange(n), obs, np.zeros(n, "f"), np.zeros(n, bool))
    steps.action_mask[1::2, 1::2] = False

    def decide(unused):
        with monkeypatch.context() as patch:
            patch.setattr(*unused)
            policy = Policy(spec, np.random.default_rng(2), deterministic=False)
            policy.use(weights)
            return policy.act(steps, np.zeros((n, 0), "f"))

    fast, plain = (
        decide((Policy, "_call", None)),
        decide((numpy_actor, "most_rows", lambda actor, spec: 0)),
    )
    assert np.isnan([fast.choices.log_prob[0], plain.choices.log_prob[0]]).all()
    for got, expected in zip(jax.tree.leaves(fast), jax.tree.leaves(plain), strict=True):
        np.testing.assert_allclose(got[1:], expected[1:], rtol=1e-3, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    ("trainer", "encoder"),
    [("ppo", "simple"), ("auto", "nature_cnn"), ("sac", "match3"), ("ppo", "fully_connected")],
)
def test_both_see_an_image_alike(trainer, encoder):
    camera = ObservationSpec((2, 37, 42), as_bytes=True)
    spec, rng = BehaviorSpec((camera, VECTORS[0]), ActionSpec(2)), np.random.default_rng(1)
    settings = {"trainer_type": trainer, "network_settings": {"vis_encode_type": encoder}}
    actor = Actor(rng, spec, BehaviorSettings.model_validate(settings))
    obs = rng.integers(256, size=(3, *camera.shape), dtype=np.uint8), np.zeros((3, 3), "f")
    nothing, scalings = np.zeros((3, 0), bool), (None, None)
    mean, *_ = numpy_actor.NumpyActor(actor, scalings)(obs, nothing, np.zeros((3, 2), "f"), nothing)
    expected, _ = jax.jit(Actor.__call__)(actor, obs, nothing, scalings)
    assert np.ptp(mean[:, 0]) > 1e-4
    np.testing.assert_allclose(mean, expected.mean, atol=1e-5)
    assert numpy_actor.most_rows(actor, spec) > 0 or encoder == "match3"  # which is too large


def test_fewer_agents_than_at_first_compile_nothing_new():
    spec = BehaviorSpec((ObservationSpec((1, 20, 20)),), ActionSpec(1))
    policy = Policy(spec, np.random.default_rng(0), deterministic=False)
    assert {policy._rows_for(agents) for agents in (9, 1, 3, 16, 5)} == {16}
    assert policy._rows_for(17) == 32


@pytest.mark.parametrize(
    ("sensor", "network", "rows"),
    [
        (ObservationSpec((8,)), {"hidden_units": 64}, 64),
        (ObservationSpec((8,)), {"hidden_units": 256}, 32),
        (ObservationSpec((8,)), {"hidden_units": 512}, 0),
        (ObservationSpec((8,)), {"memory": {}}, 0),
        (ObservationSpec((8,), goal=True), {}, 0),
        (ObservationSpec((4, 2)), {}, 0),
        (ObservationSpec((1, 20, 20)), {}, 32),
        (ObservationSpec((1, 20, 20)), {"vis_encode_type": "resnet"}, 0),
    ],
)
def test_numpy_is_only_for_plain_networks_and_few_agents(sensor, network, rows):
    spec = BehaviorSpec((sensor,), ActionSpec(1))
    assert numpy_actor.most_rows(actor_of("ppo", spec, **network), spec) == rows


def test_numpy_is_not_used_for_an_actor_with_a_layer_that_it_does_not_know():
    class Doubling(SwishStack):
        def __call__(self, x):
            return 2 * super().__call__(x)

    spec = BehaviorSpec(VECTORS, ActionSpec(1, (3,)))
    actor = actor_of("ppo", spec)
    changed = eqx.tree_at(
        lambda a: a.body.stack, actor, Doubling(np.random.default_rng(0), 5, 16, 2)
    )
    assert numpy_actor.most_rows(actor, spec) > 0
    assert numpy_actor.most_rows(changed, spec) == 0
