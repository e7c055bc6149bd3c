"""The contract that com.unity.ml-agents puts on a model, checked with onnx and onnxruntime."""

import jax
import numpy as np
import onnx
import onnxruntime
import pytest

from tiltyard import TiltyardError
from tiltyard.config.behavior import NetworkSettings
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.nets import export
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scaling

from support import SHARED, needs_shared

SENSORS = (ObservationSpec((3,)), ObservationSpec((0,)), ObservationSpec((2,)))
SCALINGS = (Scaling(np.float32([1, 50, -2]), np.float32([0.1, 20, 1])), None, None)
HYBRID = ActionSpec(2, (3, 1, 4))


def parts(actions):
    rng, spec = np.random.default_rng(0), BehaviorSpec(SENSORS, actions)
    actor = Actor(rng, spec, NetworkSettings(hidden_units=8))
    shaken = jax.tree.map(lambda w: w + 0.3 * rng.standard_normal(w.shape, np.float32), actor)
    return shaken, SCALINGS, spec


def shapes(values):
    dims = {value.name: value.type.tensor_type.shape.dim for value in values}
    return {name: [d.dim_param or d.dim_value for d in dim] for name, dim in dims.items()}


@pytest.mark.parametrize("actions", [ActionSpec(2), ActionSpec(0, (3, 1, 4)), HYBRID])
def test_the_model_has_the_tensors_that_unity_looks_for(actions):
    model = onnx.load_from_string(export.export(*parts(actions)))
    inputs = {"obs_0": ["batch", 3], "obs_1": ["batch", 0], "obs_2": ["batch", 2]}
    outputs, constants = {}, {"version_number": [3], "memory_size": [0]}
    if actions.continuous:
        outputs |= dict.fromkeys(["continuous_actions", "deterministic_continuous_actions"], 2)
        constants["continuous_action_output_shape"] = [2]
    if actions.branches:
        inputs["action_masks"] = ["batch", 8]
        outputs |= dict.fromkeys(["discrete_actions", "deterministic_discrete_actions"], 3)
        constants["discrete_action_output_shape"] = [[3, 1, 4]]
    assert (model.ir_version, [(o.domain, o.version) for o in model.opset_import]) == (4, [("", 9)])
    assert shapes(model.graph.input) == inputs
    assert shapes(model.graph.output).keys() == outputs.keys() | constants.keys()
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}
    for name, value in constants.items():
        (node,) = [node for node in model.graph.node if name in node.output]
        assert node.op_type == "Identity"
        np.testing.assert_array_equal(stored[node.input[0]], np.float32(value), strict=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for batch in (1, 5):
        feed = {name: np.ones((batch, shape[1]), np.float32) for name, shape in inputs.items()}
        for name, got in zip(outputs, session.run(list(outputs), feed), strict=True):
            assert got.shape == (batch, outputs[name])
            assert got.dtype == (np.int64 if "discrete" in name else np.float32)


def test_the_model_samples_as_the_policy_does_and_respects_masks():
    actor, scalings, spec = parts(HYBRID)
    onnxruntime.set_seed(0)
    session = onnxruntime.InferenceSession(export.export(actor, scalings, spec))
    obs = [np.float32([row] * 20_000) for row in ([1, 50, -2], [], [0.1, 0.2])]
    allowed = np.array([[1, 0, 1, 1, 0, 1, 1, 1]] * 20_000, bool)
    feed = {f"obs_{i}": o for i, o in enumerate(obs)} | {"action_masks": np.float32(allowed)}
    continuous, discrete = session.run(["continuous_actions", "discrete_actions"], feed)
    live = actor(obs, allowed, scalings)
    noise = np.random.default_rng(0).standard_normal((20_000, 2))
    expected = np.clip(live.mean + np.exp(live.log_std) * noise, -3, 3) / 3
    assert continuous.mean(axis=0) == pytest.approx(expected.mean(axis=0), abs=0.015)
    assert continuous.std(axis=0) == pytest.approx(expected.std(axis=0), abs=0.015)
    for k, branch in enumerate(live.branches):
        counts = np.bincount(discrete[:, k], minlength=branch.shape[1])
        assert counts / 20_000 == pytest.approx(np.exp(branch[0]), abs=0.015)
    assert 1 not in discrete[:, 0]
    assert 0 not in discrete[:, 2]


def test_the_comparison_notices_a_change_to_any_weight():
    actor, scalings, spec = parts(ActionSpec(2, (3, 4)))
    model = export.build(actor, scalings, spec)
    constants = {node.input[0] for node in model.graph.node if node.op_type == "Identity"}
    weights = [tensor for tensor in model.graph.initializer if tensor.name not in constants]
    assert len(weights) == 13
    for tensor in weights:
        original = tensor.raw_data
        tensor.raw_data = (np.frombuffer(original, np.float32) * np.float32(1.5)).tobytes()
        with pytest.raises(TiltyardError, match="differs from the policy"):
            export.verify(model, actor, scalings, spec)
        tensor.raw_data = original


@needs_shared
def test_every_node_has_a_form_found_in_models_made_for_unity():
    def forms(model):
        return {
            (n.op_type, len(n.input), *sorted(a.name for a in n.attribute))
            for n in model.graph.node
        }

    known = set().union(*(forms(onnx.load(p)) for p in (SHARED / "corpus/models").glob("*.onnx")))
    assert forms(export.build(*parts(ActionSpec(2, (3, 4))))) <= known
