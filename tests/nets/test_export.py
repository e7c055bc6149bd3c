"""The contract that com.unity.ml-agents puts on a model, checked with onnx and onnxruntime."""

import jax
import numpy as np
import onnx
import onnxruntime
import pytest

from tiltyard import TiltyardError
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.nets import export
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scaling

from support import SHARED, needs_shared

SENSORS = (ObservationSpec((3,)), ObservationSpec((0,)), ObservationSpec((2,)))
SCALINGS = (Scaling(np.float32([1, 50, -2]), np.float32([0.1, 20, 1])), None, None)
HYBRID = ActionSpec(2, (3, 1, 4))


MEMORY = {"memory": {"memory_size": 12}}
IMAGE, GOAL = ObservationSpec((2, 37, 44), "Eye"), ObservationSpec((2,), goal=True)
BUFFERS = (ObservationSpec((4, 3)), ObservationSpec((2, 5)))
EVERYTHING = {"more": (IMAGE, GOAL, *BUFFERS), **MEMORY}


def parts(actions, more=(), sensors=SENSORS, release=None, trainer="ppo", **network):
    rng, spec = np.random.default_rng(0), BehaviorSpec((*sensors, *more), actions, release)
    settings = BehaviorSettings(
        trainer_type=trainer, network_settings={"hidden_units": 8} | network
    )

    def shaken(weight):
        spread = 0.3 if weight.size < 200 else np.std(np.asarray(weight))
        return np.asarray(weight) + spread * rng.standard_normal(weight.shape, np.float32)

    scalings = (*SCALINGS[: len(sensors)], *[None] * len(more))
    return jax.tree.map(shaken, Actor(rng, spec, settings)), scalings, spec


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
    action_mask = np.array([[1, 0, 1, 1, 0, 1, 1, 1]] * 20_000, bool)
    feed = {f"obs_{i}": o for i, o in enumerate(obs)} | {"action_masks": np.float32(action_mask)}
    continuous, discrete = session.run(["continuous_actions", "discrete_actions"], feed)
    live, _ = actor(obs, action_mask, scalings)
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
    actor, scalings, spec = parts(ActionSpec(2, (3, 4)), (GOAL,), trainer="sac", **MEMORY)
    model = export.build(actor, scalings, spec)
    constants = {node.input[0] for node in model.graph.node if node.op_type == "Identity"}
    weights = [tensor for tensor in model.graph.initializer if tensor.name not in constants]
    weights = [tensor for tensor in weights if tensor.dims]  # without the exponent of a square
    assert len(weights) == 22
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
            (n.op_type, n.op_type == "Concat" or len(n.input), *sorted(a.name for a in n.attribute))
            for n in model.graph.node
        }

    known = set().union(*(forms(onnx.load(p)) for p in (SHARED / "corpus/models").glob("*.onnx")))
    actions = ActionSpec(2, (3, 4))
    assert forms(export.build(*parts(actions, release=(2, 0, 1), **EVERYTHING))) <= known
    # No such model there uses SAC or resnet. Both of Unity's engines list these as supported.
    rest = forms(export.build(*parts(actions, (IMAGE,), trainer="sac", vis_encode_type="resnet")))
    assert rest - known == {("Tanh", 1), ("MaxPool", 1, "kernel_shape", "pads", "strides")}
    auto = export.build(*parts(actions, release=(2, 0, 1), trainer="auto", **EVERYTHING))
    assert forms(auto) - known == {("Tanh", 1)}


@pytest.mark.parametrize(
    ("encoder", "weights"),
    [  # of the convolutions, then of the dense layer on what is left of 37x44
        ("simple", 16 * 129 + 32 * 257 + 8 * (32 * 3 * 4 + 1)),
        ("nature_cnn", 32 * 129 + 64 * 513 + 64 * 577 + 8 * (64 * 1 * 2 + 1)),
        ("match3", 35 * 19 + 144 * 316 + 8 * (144 * 33 * 40 + 1)),
        ("fully_connected", 8 * (2 * 37 * 44 + 1)),
        ("resnet", 16 * 19 + 4 * 16 * 145 + 32 * 145 + 9 * 32 * 289 + 8 * (32 * 3 * 4 + 1)),
    ],
)
def test_each_image_encoder_has_its_layers_and_agrees_with_onnxruntime(encoder, weights):
    actor, *rest = parts(HYBRID, (IMAGE,), vis_encode_type=encoder)
    assert sum(leaf.size for leaf in jax.tree.leaves(actor.body.encoder)) == weights
    assert shapes(onnx.load_from_string(export.export(actor, *rest)).graph.input)["obs_3"] == [
        "batch",
        2,
        37,
        44,
    ]


@pytest.mark.parametrize(
    ("side", "encoder", "advice"),
    [
        (35, "nature_cnn", "simple"),
        (19, "simple", "resnet"),
        (14, "resnet", "match3"),
        (4, "match3", "fully_connected"),
    ],
)
def test_an_image_too_small_for_its_encoder_names_one_that_fits(side, encoder, advice):
    image = ObservationSpec((1, 50, side), "Eye")
    with pytest.raises(TiltyardError, match=f"'Eye' is {side}x50.*Use `{advice}`"):
        parts(HYBRID, (image,), vis_encode_type=encoder)
    parts(HYBRID, (image,), vis_encode_type=advice)


@pytest.mark.parametrize("sensors", [SENSORS, ()], ids=["beside vectors", "alone"])
def test_entities_count_in_any_order_and_lie_as_each_engine_feeds_them(sensors):
    def actions(entities, release):
        made = parts(ActionSpec(2), BUFFERS[:1], sensors, release)
        session = onnxruntime.InferenceSession(export.export(*made))
        feed = {f"obs_{i}": np.ones((4, *s.shape), np.float32) for i, s in enumerate(sensors)}
        return session.run(
            ["deterministic_continuous_actions"], feed | {f"obs_{len(sensors)}": entities}
        )[0]

    entities = np.random.default_rng(0).standard_normal((4, 4, 3), np.float32)
    entities[0], entities[1, 1:], entities[2] = 0, 0, entities[3, ::-1]  # none, one, and the most
    sentis = actions(entities, (3, 0, 0))
    np.testing.assert_allclose(sentis[2], sentis[3], atol=1e-5)
    assert len(np.unique(sentis[:, 0].round(4))) == 3
    # Barracuda fills a channels-last tensor row by row, and a model reads that channels-first.
    as_barracuda_has_them = entities.reshape(4, 3, 4).transpose(0, 2, 1)
    np.testing.assert_allclose(actions(as_barracuda_has_them, (2, 3, 0)), sentis, atol=1e-5)


@pytest.mark.parametrize(("trainer", "layers"), [("sac", 1), ("sac", 3), ("auto", 2)])
def test_everything_at_once_exports_with_its_memory(trainer, layers):
    made = parts(HYBRID, trainer=trainer, num_layers=layers, **EVERYTHING)
    model = onnx.load_from_string(export.export(*made))
    assert shapes(model.graph.input)["recurrent_in"] == ["batch", 1, 12]
    assert shapes(model.graph.output)["recurrent_out"] == ["batch", 1, 12]
    session = onnxruntime.InferenceSession(model.SerializeToString())
    feed = {i.name: np.full((1, *i.shape[1:]), 0.5, np.float32) for i in session.get_inputs()}
    assert session.run(["memory_size"], feed)[0] == 12
