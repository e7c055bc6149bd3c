"""Reads a model's version, sensors and actions from its graph, as Unity's inspector does."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError

from tiltyard.core.errors import AgentError
from tiltyard.core.specs import SPACES_KEY, ActionSpec, ObservationSpec
from tiltyard.game.models import model_file

NOT_OBSERVATIONS = {"action_masks", "recurrent_in", "epsilon", "prev_action", "sequence_length"}


class Facts(NamedTuple):
    """What an ONNX file says about itself."""

    producer: str
    opset: int
    version: int | None  # of the tensors' names and meanings
    memory_size: int
    sensors: list[ObservationSpec]
    actions: ActionSpec  # in version 2, all discrete choices count as one branch
    outputs: list[str]
    operators: set[str]
    for_barracuda: bool  # it takes entities in Barracuda's layout
    spaces: str | None  # as in `BehaviorSpec`


def read(path: Path, *, weights: bool = True) -> Facts:
    """Describe a model. Without `weights` no other file is read, which is enough for sensors."""
    try:
        model = model_file.load(path) if weights else model_file.load_graph(path)
        if not (model.graph.node and model.graph.output):
            raise DecodeError
        return _describe(model)
    except OSError as error:
        raise AgentError(f"Cannot read {path}: {error.strerror}.") from error
    except (DecodeError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise AgentError(f"{path} is damaged, or is not an ONNX model.") from error


def barracuda_inputs(model: onnx.ModelProto) -> set[str]:
    """Inputs that the model begins by transposing, to undo how Barracuda lays out entities."""
    return {
        node.input[0]
        for node in model.graph.node
        if node.op_type == "Transpose" and [list(a.ints) for a in node.attribute] == [[0, 2, 1]]
    } & {given.name for given in model.graph.input}


def action_spec(constant: Callable[[str], list[int]]) -> ActionSpec:
    """The actions that a model states. `constant(name)` gives the non-zero values of an output."""
    continuous = constant("continuous_action_output_shape")
    branches = constant("discrete_action_output_shape")
    if not (continuous or branches):  # the oldest models have one output for either kind
        size = constant("action_output_shape")
        continuous, branches = (size, []) if constant("is_continuous_control") else ([], size)
    return ActionSpec(sum(continuous), tuple(branches))


def _describe(model: onnx.ModelProto) -> Facts:
    graph = model.graph
    stored: dict[str, Any] = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute:
            stored[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]

    def constant(name: str) -> list[int]:
        if name not in stored or onnx.external_data_helper.uses_external_data(stored[name]):
            return []
        return [int(value) for value in onnx.numpy_helper.to_array(stored[name]).ravel() if value]

    inputs = [i for i in graph.input if i.name not in NOT_OBSERVATIONS and i.name not in stored]
    inputs.sort(key=lambda given: (len(given.name), given.name))  # obs_10 after obs_9
    return Facts(
        producer=f"{model.producer_name} {model.producer_version}".strip(),
        opset=max((each.version for each in model.opset_import if not each.domain), default=0),
        version=next(iter(constant("version_number")), None),
        memory_size=sum(constant("memory_size")),
        sensors=[ObservationSpec(_shape(given), given.name) for given in inputs],
        actions=action_spec(constant),
        outputs=[output.name for output in graph.output],
        operators={node.op_type for node in graph.node},
        for_barracuda=bool(barracuda_inputs(model)),
        spaces={each.key: each.value for each in model.metadata_props}.get(SPACES_KEY),
    )


def _shape(given: onnx.ValueInfoProto) -> tuple[int, ...]:
    return tuple(axis.dim_value for axis in given.type.tensor_type.shape.dim[1:])
