"""The protocol's message classes, under the names and in the modules that protoc gave them.

The classes are built from `tiltyard.wire.messages.SCHEMA`. Each `*_pb2` module offers all of them.
"""

import re
import sys
from types import ModuleType
from typing import Any

from tiltyard.wire import messages, schema

_MODULES = """
    agent_action agent_info agent_info_action_pair brain_parameters capabilities command
    custom_reset_parameters demonstration_meta engine_configuration header observation space_type
    training_analytics unity_input unity_message unity_output unity_rl_initialization_input
    unity_rl_initialization_output unity_rl_input unity_rl_output unity_to_external
"""

_ENUMS = {
    "CommandProto": ["STEP", "RESET", "QUIT"],
    "SpaceTypeProto": ["discrete", "continuous"],
    "CompressionTypeProto": ["NONE", "PNG"],
    "ObservationTypeProto": ["DEFAULT", "GOAL_SIGNAL"],
}

# The messages and fields that Tiltyard leaves out, or declares in a simpler way.
_DIFFERENCES: schema.Schema = {
    "ActionSpecProto": {4: "string[] action_descriptions"},
    "AgentActionProto": {4: "float value"},
    "BrainParametersProto": {
        3: "int32[] vector_action_size_deprecated",
        5: "string[] vector_action_descriptions_deprecated",
        6: "SpaceTypeProto vector_action_space_type_deprecated",
    },
    "CustomResetParametersProto": {},
    "EngineConfigurationProto": {
        1: "int32 width",
        2: "int32 height",
        3: "int32 quality_level",
        4: "float time_scale",
        5: "int32 target_frame_rate",
        6: "bool show_monitor",
    },
    "ObservationProto": {
        2: "CompressionTypeProto compression_type",
        3: "bytes compressed_data observation_data",
        4: "ObservationProto.FloatData float_data observation_data",
        7: "ObservationTypeProto observation_type",
    },
    "ObservationProto.FloatData": {1: "float[] data"},
    "UnityRLInputProto": {
        1: "UnityRLInputProto.ListAgentActionProto{} agent_actions",
        4: "CommandProto command",
    },
    "UnityRLInputProto.ListAgentActionProto": {1: "AgentActionProto[] value"},
    "UnityRLOutputProto": {2: "UnityRLOutputProto.ListAgentInfoProto{} agentInfos"},
    "UnityRLOutputProto.ListAgentInfoProto": {1: "AgentInfoProto[] value"},
}


def _with_suffix(text: str) -> str:
    """Add "Proto" to the message name that `text` begins with. The analytics events have none."""
    return re.sub(r"^(?!Training)[A-Z]\w*", r"\g<0>Proto", text)


def _full_schema() -> schema.Schema:
    full = {
        _with_suffix(name): {number: _with_suffix(field) for number, field in fields.items()}
        for name, fields in messages.SCHEMA.items()
    }
    for name, fields in _DIFFERENCES.items():
        full.setdefault(name, {}).update(fields)
    return full


def _take_earlier_names(message: Any) -> None:
    """The constructor also takes the names that fields had before they ended in `_deprecated`."""
    construct, fields = message.__init__, message.DESCRIPTOR.fields_by_name
    renamed = {name.removesuffix("_deprecated"): name for name in fields}

    def with_earlier_names(self: Any, **values: Any) -> None:
        construct(self, **{renamed.get(name, name): value for name, value in values.items()})

    message.__init__ = with_earlier_names


_CLASSES = schema.build(_full_schema(), _ENUMS)
_take_earlier_names(_CLASSES.AgentActionProto)
_take_earlier_names(_CLASSES.BrainParametersProto)
_VALUES = {value: number for values in _ENUMS.values() for number, value in enumerate(values)}

for _name in _MODULES.split():
    _module = ModuleType(f"{__name__}.{_name}_pb2")
    vars(_module).update(vars(_CLASSES) | _VALUES)
    globals()[f"{_name}_pb2"] = sys.modules[_module.__name__] = _module
