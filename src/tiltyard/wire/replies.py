"""What the trainer says to a game."""

from collections.abc import Mapping

import numpy as np

from tiltyard.core.errors import GameError
from tiltyard.core.steps import Actions
from tiltyard.core.version import __version__
from tiltyard.wire import messages
from tiltyard.wire.messages import Message

PROTOCOL_VERSION = "1.5.0"
PACKAGE_VERSION = f"tiltyard-{__version__}"  # not a number, which would pass for an old ML-Agents
REPLY_LIMIT = 4 * 2**20  # gRPC's default, which games leave as it is


def welcome(seed: int, num_areas: int) -> bytes:
    reply = messages.envelope()
    init = reply.unity_input.rl_initialization_input
    init.seed, init.num_areas = seed, num_areas
    init.communication_version, init.package_version = PROTOCOL_VERSION, PACKAGE_VERSION
    for capability in init.capabilities.DESCRIPTOR.fields:
        setattr(init.capabilities, capability.name, True)
    return _serialize(reply)


def reset(side_channel: bytes) -> bytes:
    reply = messages.envelope()
    reply.unity_input.rl_input.command = messages.RESET
    reply.unity_input.rl_input.side_channel = side_channel
    return _serialize(reply)


def step(actions: Mapping[str, Actions], side_channel: bytes = b"") -> bytes:
    reply = messages.envelope()
    rl_input = reply.unity_input.rl_input
    rl_input.side_channel = side_channel  # also makes rl_input present, which games need
    for key, (continuous, discrete) in actions.items():
        add = rl_input.agent_actions.add(key=key).value.value.add
        # Games before protocol 1.3 read only the deprecated field: both kinds, as floats.
        floats = np.concatenate([continuous, discrete], axis=1, dtype="<f4")
        data, width, split = floats.tobytes(), 4 * floats.shape[1], 4 * continuous.shape[1]
        for row, choices in enumerate(discrete.tolist()):
            both = data[row * width : (row + 1) * width]
            add(
                vector_actions_deprecated=both,
                continuous_actions=both[:split],
                discrete_actions=choices or None,
            )
    return _serialize(reply)


def goodbye() -> bytes:
    return _serialize(messages.envelope(messages.STOP))


def _serialize(reply: Message) -> bytes:
    data: bytes = reply.SerializeToString()
    if len(data) > REPLY_LIMIT:
        raise GameError(
            f"The answer to one step is {len(data):,} bytes, and a Unity game accepts at most "
            f"{REPLY_LIMIT:,}. Put fewer agents in the scene and use --num-envs, or send less "
            "side-channel data at once."
        )
    return data
