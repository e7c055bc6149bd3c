"""The messages of protocol 1.x, as far as Tiltyard uses them."""

from functools import cache
from types import SimpleNamespace
from typing import Any, TypeAlias

from tiltyard.wire import schema

Message: TypeAlias = Any

OK, STOP = 200, 400  # Header.status
STEP, RESET, QUIT = 0, 1, 2  # UnityRLInput.command
PNG = 1  # Observation.compression_type
GOAL_SIGNAL = 1  # Observation.observation_type

# The messages have the names of ML-Agents, without "Proto" at the end. An enum is declared as an
# int32 and a map as a list of entries, which is how they are encoded.
SCHEMA = {
    "UnityMessage": {
        1: "Header header",
        2: "UnityOutput unity_output",
        3: "UnityInput unity_input",
    },
    "Header": {1: "int32 status", 2: "string message"},
    "UnityOutput": {
        1: "UnityRLOutput rl_output",
        2: "UnityRLInitializationOutput rl_initialization_output",
    },
    "UnityInput": {
        1: "UnityRLInput rl_input",
        2: "UnityRLInitializationInput rl_initialization_input",
    },
    "UnityRLInitializationOutput": {
        1: "string name",
        2: "string communication_version",
        3: "string log_path",
        5: "BrainParameters[] brain_parameters",
        7: "string package_version",
        8: "UnityRLCapabilities capabilities",
    },
    "UnityRLInitializationInput": {
        1: "int32 seed",
        2: "string communication_version",
        3: "string package_version",
        4: "UnityRLCapabilities capabilities",
        5: "int32 num_areas",
    },
    "UnityRLCapabilities": {
        1: "bool baseRLCapabilities",
        2: "bool concatenatedPngObservations",
        3: "bool compressedChannelMapping",
        4: "bool hybridActions",
        5: "bool trainingAnalytics",
        6: "bool variableLengthObservation",
        7: "bool multiAgentGroups",
    },
    "UnityRLOutput": {2: "AgentInfoEntry[] agent_infos", 3: "bytes side_channel"},
    "AgentInfoEntry": {1: "string key", 2: "AgentInfoList value"},
    "AgentInfoList": {1: "AgentInfo[] value"},
    "UnityRLInput": {
        1: "AgentActionEntry[] agent_actions",
        4: "int32 command",
        5: "bytes side_channel",
    },
    "AgentActionEntry": {1: "string key", 2: "AgentActionList value"},
    "AgentActionList": {1: "AgentAction[] value"},
    "AgentInfo": {
        7: "float reward",
        8: "bool done",
        9: "bool max_step_reached",
        10: "int32 id",
        11: "bool[] action_mask",
        13: "Observation[] observations",
        14: "int32 group_id",
        15: "float group_reward",
    },
    "Observation": {
        1: "int32[] shape",
        2: "int32 compression_type",
        3: "bytes compressed_data",
        4: "FloatData float_data",
        5: "int32[] compressed_channel_mapping",
        6: "int32[] dimension_properties",
        7: "int32 observation_type",
        8: "string name",
    },
    "FloatData": {1: "float[] data"},
    "AgentAction": {
        1: "float[] vector_actions_deprecated",
        6: "float[] continuous_actions",
        7: "int32[] discrete_actions",
    },
    "BrainParameters": {
        3: "int32[] action_size_deprecated",
        6: "int32 space_type_deprecated",
        7: "string brain_name",
        8: "bool is_training",
        9: "ActionSpec action_spec",
    },
    "ActionSpec": {
        1: "int32 num_continuous_actions",
        2: "int32 num_discrete_actions",
        3: "int32[] discrete_branch_sizes",
    },
    "AgentInfoActionPair": {1: "AgentInfo agent_info", 2: "AgentAction action_info"},
    "DemonstrationMeta": {
        1: "int32 api_version",
        2: "string demonstration_name",
        3: "int32 number_steps",
        4: "int32 number_episodes",
        5: "float mean_reward",
    },
    "TrainingEnvironmentInitialized": {
        1: "string mlagents_version",
        2: "string mlagents_envs_version",
        3: "string python_version",
        4: "string torch_version",
        5: "string torch_device_type",
        6: "int32 num_envs",
        7: "int32 num_environment_parameters",
        8: "string run_options",
    },
    "TrainingBehaviorInitialized": {
        1: "string behavior_name",
        2: "string trainer_type",
        3: "bool extrinsic_reward_enabled",
        4: "bool gail_reward_enabled",
        5: "bool curiosity_reward_enabled",
        6: "bool rnd_reward_enabled",
        7: "bool behavioral_cloning_enabled",
        8: "bool recurrent_enabled",
        9: "string visual_encoder",
        10: "int32 num_network_layers",
        11: "int32 num_network_hidden_units",
        12: "bool trainer_threaded",
        13: "bool self_play_enabled",
        14: "bool curriculum_enabled",
        15: "string config",
    },
}

CAPABILITIES = {field.split()[1]: True for field in SCHEMA["UnityRLCapabilities"].values()}


@cache
def classes() -> SimpleNamespace:
    """Return the message classes as attributes. Their lists of floats and bools are bytes."""
    return schema.build(SCHEMA, raw=True)


def envelope(status: int = OK, **content: object) -> Message:
    """Return a `UnityMessage`, which wraps every request and every reply."""
    return classes().UnityMessage(header={"status": status}, **content)
