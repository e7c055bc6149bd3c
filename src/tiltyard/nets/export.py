"""The actor as an ONNX model for Unity, checked against the live one before it is handed out."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import Array
from numpy.typing import NDArray

from tiltyard.core import inference
from tiltyard.core.errors import CheckpointError
from tiltyard.core.specs import SPACES_KEY, BehaviorSpec
from tiltyard.core.steps import Bools, Observations
from tiltyard.nets.graph import FLOAT, Graph
from tiltyard.nets.heads import Distribution, for_game
from tiltyard.nets.memory import Memory
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scalings

CONTRACT_VERSION = 3  # of the tensor names and meanings that com.unity.ml-agents expects
TOLERANCE = 1e-3  # on actions in [-1, 1] and on probabilities
_TRIALS = 64

Arrays = dict[str, NDArray[Any]]


def export(actor: Actor, scalings: Scalings, spec: BehaviorSpec) -> bytes:
    """The bytes of a model that has been verified."""
    model = build(actor, scalings, spec)
    verify(model, actor, scalings, spec)
    data: bytes = model.SerializeToString()
    return data


def build(actor: Actor, scalings: Scalings, spec: BehaviorSpec) -> onnx.ModelProto:
    graph, size = Graph(_for_barracuda(spec)), actor.memory_size
    obs = [graph.input(f"obs_{i}", sensor.shape) for i, sensor in enumerate(spec.observations)]
    if spec.actions.branches:
        graph.input("action_masks", [spec.actions.choices])
    if size:
        graph.input("recurrent_in", [1, size])
    graph.constant_output("version_number", [CONTRACT_VERSION])
    graph.constant_output("memory_size", [size])
    features, memory = actor.body.onnx(graph, obs, scalings)
    actor.head.onnx(graph, features)
    if memory:
        graph.output("recurrent_out", memory, ["batch", 1, size])
    model = graph.model()
    if spec.spaces:
        onnx.helper.set_model_props(model, {SPACES_KEY: spec.spaces})
    return model


def verify(model: onnx.ModelProto, actor: Actor, scalings: Scalings, spec: BehaviorSpec) -> None:
    """Run both on the same inputs and the same noise, and raise if they disagree."""
    onnx.checker.check_model(model, full_check=True)
    rng = np.random.default_rng(0)
    obs, action_mask = _trial_inputs(rng, scalings, spec)
    noise = rng.standard_normal((_TRIALS, spec.actions.continuous), np.float32)
    before = rng.uniform(-1, 1, (_TRIALS, actor.memory_size)).astype(np.float32)
    memory = Memory.starting_with(before[None])
    given = jax.device_put(
        (actor, obs, action_mask, scalings, memory, noise), jax.devices("cpu")[0]
    )
    live, after, expected = jax.device_get(_live(*given))
    feed = {f"obs_{i}": _as_fed(column, spec) for i, column in enumerate(obs)}
    feed |= {"action_masks": action_mask.astype(np.float32), "noise": noise}
    feed |= {"recurrent_in": before[:, None]}
    opened, branch_outputs = _open_up(model, spec)
    got = _run(opened, feed)

    errors = {name: got[name] - value for name, value in expected.items() if value.size}
    if after.size:
        errors["memory"] = got["recurrent_out"][:, 0] - after
    for k, (name, branch) in enumerate(zip(branch_outputs, live.branches, strict=True)):
        probs = np.exp(branch)
        errors[f"probabilities of branch {k}"] = np.exp(got[name]) - probs
        # By probability and not by index, as rounding may break a near tie either way.
        picked = probs[np.arange(_TRIALS), got["deterministic_discrete_actions"][:, k]]
        errors[f"likeliest action of branch {k}"] = picked - probs.max(axis=1)
    for name, error in errors.items():
        worst = np.abs(error).max()
        if not worst <= TOLERANCE:  # or NaN
            raise CheckpointError(
                f"The exported model differs from the policy by {worst:.3g} in its {name}, so it "
                "was not written. The checkpoint is safe. Please report this."
            )


@jax.jit
def _live(
    actor: Actor, obs: Any, action_mask: Array, scalings: Scalings, memory: Memory, noise: Array
) -> tuple[Distribution, Array, dict[str, Array]]:
    live, after = actor(obs, action_mask, scalings, memory)
    samples = {
        "continuous_actions": live.mean + jnp.exp(live.log_std) * noise,
        "deterministic_continuous_actions": live.mean,
    }
    return live, after, {name: for_game(x, actor.head.squashed) for name, x in samples.items()}


def _for_barracuda(spec: BehaviorSpec) -> bool:
    """Unity's package changed to Sentis with 3.0."""
    return spec.release is not None and spec.release < (3,)


def _as_fed(column: NDArray[Any], spec: BehaviorSpec) -> NDArray[Any]:
    if column.ndim == 3 and column.size and _for_barracuda(spec):
        n, count, features = column.shape
        return column.reshape(n, features, count).transpose(0, 2, 1)
    return column


def _trial_inputs(
    rng: np.random.Generator, scalings: Scalings, spec: BehaviorSpec
) -> tuple[Observations, Bools]:
    """Observations spread like those seen in training, and masks that leave a choice."""
    obs = []
    for sensor, scaling in zip(spec.observations, scalings, strict=True):
        draws = rng.standard_normal((_TRIALS, *sensor.shape), np.float32)
        if len(sensor.shape) == 3:
            draws = rng.random(draws.shape, np.float32)
        elif len(sensor.shape) == 2:  # no entities, one, the most, and then any number
            counts = rng.integers(sensor.shape[0] + 1, size=_TRIALS)
            counts[:3] = 0, 1, sensor.shape[0]
            draws[np.arange(sensor.shape[0]) >= counts[:, None]] = 0
        obs.append(scaling.mean + 2 * scaling.std * draws if scaling else draws)
    action_mask = rng.random((_TRIALS, spec.actions.choices)) < 0.7
    for start, end in spec.actions.spans:
        action_mask[np.arange(_TRIALS), rng.integers(start, end, _TRIALS)] = True
    return tuple(obs), action_mask


def _open_up(model: onnx.ModelProto, spec: BehaviorSpec) -> tuple[onnx.ModelProto, list[str]]:
    """A copy that takes its Gaussian noise as an input, and shows what each branch draws from."""
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    graph, branch_outputs = opened.graph, []
    for node in graph.node:
        if node.op_type == "RandomNormalLike":
            node.CopyFrom(onnx.helper.make_node("Identity", ["noise"], node.output))
            shape = (None, spec.actions.continuous)
            graph.input.append(onnx.helper.make_tensor_value_info("noise", FLOAT, shape))
        elif node.op_type == "Multinomial":
            branch_outputs.append(node.input[0])
            graph.output.append(onnx.helper.make_tensor_value_info(node.input[0], FLOAT, None))
    return opened, branch_outputs


def _run(model: onnx.ModelProto, feed: Arrays) -> Arrays:
    session = inference.session(model.SerializeToString())
    values = session.run(None, {given.name: feed[given.name] for given in session.get_inputs()})
    return dict(zip((output.name for output in session.get_outputs()), values, strict=True))
