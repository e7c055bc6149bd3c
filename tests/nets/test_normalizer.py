"""`normalize` shows the spread of the values, wherever they lie and however small it is."""

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import tiltyard
from tiltyard.checkpoints import checkpoint
from tiltyard.nets.normalizer import AutoMoments, Moments

from support import small, small_auto
from support.tasks import Echo, play

HARD_TO_SEE = [(2000, 0.5), (-1e7, 1), (0, 1e-6), (1, 1e-5)]  # offset and spread
NORMALIZE = {"normalize": True}


@given(arrays(np.float32, (20, 2), elements=st.floats(-1e4, 1e4, width=32)), st.integers(0, 20))
def test_moments_are_those_of_the_rows_however_they_are_batched(rows, cut):
    moments = Moments.initial(2).including(rows[:cut]).including(rows[cut:])
    assert moments.steps == 20
    np.testing.assert_allclose(moments.mean, rows.astype(float).mean(axis=0), atol=1e-9)
    np.testing.assert_allclose(moments.variance, rows.astype(float).var(axis=0), 1e-9, 1e-12)


@pytest.mark.parametrize(("offset", "spread"), HARD_TO_SEE)
def test_two_values_become_minus_one_and_one(offset, spread):
    rows = np.float32([[offset - spread], [offset + spread]] * 8)
    scaled = Moments.initial(1).including(rows).scaling(rows[:2])
    assert scaled[:, 0].tolist() == pytest.approx([-1, 1], abs=0.02)


def test_a_constant_is_only_centred_until_it_changes():
    assert Moments.initial(1).scaling == (0, 1)
    rows = np.full((99, 1), 0.1, np.float32)
    moments = Moments.initial(1).including(rows).including(rows[:7])
    assert moments.scaling(rows[0]) == 0
    assert moments.scaling(rows[0] + 1e-4) == pytest.approx(1e-4, rel=0.01)
    moments = moments.including(np.full((106, 1), 0.1001, np.float32))
    assert moments.scaling(rows[0] + 1e-4) == pytest.approx(1, rel=0.01)


def test_stored_moments_keep_their_scaling():
    with_a_first_sample = Moments(np.array(4.0), np.array([1500.0]), np.array([3_000_001.0]))
    assert with_a_first_sample.scaling.std == pytest.approx((3_000_001 / 4) ** 0.5)
    constant = AutoMoments(np.array(4.0), np.array([1000.0]), np.array([1e-18]))
    assert constant.scaling.std == pytest.approx(1e-3)


@pytest.mark.learning
@pytest.mark.parametrize(("offset", "spread"), HARD_TO_SEE)
@pytest.mark.parametrize(
    "config", [small(4000, network=NORMALIZE), small_auto(1200)], ids=["ppo", "auto"]
)
@pytest.mark.lengthy
def test_the_exported_model_has_learned_the_cue(local, config, offset, spread):
    task = {"branches": 1, "offset": offset, "scale": spread}
    result = tiltyard.train(config, env=local(lambda seed: Echo(seed, **task)), seed=1)
    onnxruntime.set_seed(0)
    model = onnxruntime.InferenceSession(result.behaviors["Task"].model)
    assert play(Echo(99, **task), model) > 0.9


def test_a_reward_signal_sees_the_same_spread(local):
    signals = {"extrinsic": {}, "rnd": {"network_settings": NORMALIZE | {"hidden_units": 8}}}
    env = local(lambda seed: Echo(seed, branches=1, offset=2000))
    result = tiltyard.train(small(reward_signals=signals), env=env, seed=1)
    tensors = checkpoint.read(result.behaviors["Task"].checkpoint).tensors
    moments = Moments(*(tensors[f"signals.rnd.normalizers.0.{name}"] for name in Moments._fields))
    assert moments.scaling.std[0] == pytest.approx(1, abs=0.02)
