"""The protocol's message classes, under the names and in the modules that protoc gave them.

Each `*_pb2` module is made here, from the table. Its classes are built when first used.
"""

import sys
from functools import cache, partial
from types import ModuleType, SimpleNamespace
from typing import Any

from tiltyard.wire import messages, schema

_ENUMS = {
    "command": {"CommandProto": ["STEP", "RESET", "QUIT"]},
    "space_type": {"SpaceTypeProto": ["discrete", "continuous"]},
    "observation": {
        "CompressionTypeProto": ["NONE", "PNG"],
        "ObservationTypeProto": ["DEFAULT", "GOAL_SIGNAL"],
    },
}


def _shared(name: str, **renamed: str) -> dict[int, str]:
    """The fields that Tiltyard's own message has, with the types named here changed."""
    fields = {number: field.split() for number, field in messages.SCHEMA[name].items()}
    return {n: f"{renamed.get(field, kind)} {field}" for n, (kind, field) in fields.items()}


_MODULES: dict[str, schema.Schema] = {
    "agent_action": {"AgentActionProto": _shared("AgentAction") | {4: "float value"}},
    "agent_info": {"AgentInfoProto": _shared("AgentInfo", observations="ObservationProto[]")},
    "agent_info_action_pair": {
        "AgentInfoActionPairProto": {
            1: "AgentInfoProto agent_info",
            2: "AgentActionProto action_info",
        }
    },
    "brain_parameters": {
        "ActionSpecProto": _shared("ActionSpec") | {4: "string[] action_descriptions"},
        "BrainParametersProto": _shared("BrainParameters", action_spec="ActionSpecProto")
        | {
            3: "int32[] vector_action_size_deprecated",
            5: "string[] vector_action_descriptions_deprecated",
            6: "SpaceTypeProto vector_action_space_type_deprecated",
        },
    },
    "capabilities": {
        "UnityRLCapabilitiesProto": {
            1: "bool baseRLCapabilities",
            2: "bool concatenatedPngObservations",
            3: "bool compressedChannelMapping",
            4: "bool hybridActions",
            5: "bool trainingAnalytics",
            6: "bool variableLengthObservation",
            7: "bool multiAgentGroups",
        }
    },
    "command": {},
    "custom_reset_parameters": {"CustomResetParametersProto": {}},
    "demonstration_meta": {"DemonstrationMetaProto": _shared("DemonstrationMeta")},
    "engine_configuration": {
        "EngineConfigurationProto": {
            1: "int32 width",
            2: "int32 height",
            3: "int32 quality_level",
            4: "float time_scale",
            5: "int32 target_frame_rate",
            6: "bool show_monitor",
        }
    },
    "header": {"HeaderProto": _shared("Header")},
    "observation": {
        "ObservationProto": _shared(
            "Observation",
            compression_type="CompressionTypeProto",
            observation_type="ObservationTypeProto",
        )
        | {
            3: "bytes compressed_data observation_data",
            4: "ObservationProto.FloatData float_data observation_data",
        },
        "ObservationProto.FloatData": _shared("FloatData"),
    },
    "space_type": {},
    "training_analytics": {
        name: _shared(name)
        for name in ("TrainingEnvironmentInitialized", "TrainingBehaviorInitialized")
    },
    "unity_input": {
        "UnityInputProto": _shared(
            "Input",
            rl_input="UnityRLInputProto",
            rl_initialization_input="UnityRLInitializationInputProto",
        )
    },
    "unity_message": {
        "UnityMessageProto": _shared(
            "UnityMessage",
            header="HeaderProto",
            unity_output="UnityOutputProto",
            unity_input="UnityInputProto",
        )
    },
    "unity_output": {
        "UnityOutputProto": _shared(
            "Output",
            rl_output="UnityRLOutputProto",
            rl_initialization_output="UnityRLInitializationOutputProto",
        )
    },
    "unity_rl_initialization_input": {
        "UnityRLInitializationInputProto": _shared(
            "InitInput", capabilities="UnityRLCapabilitiesProto"
        )
    },
    "unity_rl_initialization_output": {
        "UnityRLInitializationOutputProto": _shared(
            "InitOutput",
            brain_parameters="BrainParametersProto[]",
            capabilities="UnityRLCapabilitiesProto",
        )
    },
    "unity_rl_input": {
        "UnityRLInputProto": _shared(
            "RLInput",
            agent_actions="UnityRLInputProto.ListAgentActionProto{}",
            command="CommandProto",
        ),
        "UnityRLInputProto.ListAgentActionProto": {1: "AgentActionProto[] value"},
    },
    "unity_rl_output": {
        "UnityRLOutputProto": {
            2: "UnityRLOutputProto.ListAgentInfoProto{} agentInfos",
            3: "bytes side_channel",
        },
        "UnityRLOutputProto.ListAgentInfoProto": {1: "AgentInfoProto[] value"},
    },
    "unity_to_external": {},
}


@cache
def _classes() -> SimpleNamespace:
    enums = {name: values for module in _ENUMS.values() for name, values in module.items()}
    return schema.build(
        {name: fields for module in _MODULES.values() for name, fields in module.items()}, enums
    )


def _member(module: str, name: str) -> Any:
    enums = _ENUMS.get(module, {})
    if name in _MODULES[module] or name in enums:
        return getattr(_classes(), name)
    for values in enums.values():
        if name in values:
            return values.index(name)
    raise AttributeError(f"module '{__name__}.{module}_pb2' has no attribute '{name}'")


for _name in _MODULES:
    _module = globals()[f"{_name}_pb2"] = ModuleType(f"{__name__}.{_name}_pb2")
    vars(_module)["__getattr__"] = partial(_member, _name)
    sys.modules[_module.__name__] = _module
