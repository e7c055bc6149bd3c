"""A Python game's side of protocol 1.x: it encodes reports, and decodes the trainer's replies."""

import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tiltyard.core.errors import GameError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Command, Report, Steps
from tiltyard.wire import images, messages
from tiltyard.wire.legacy import vector_actions
from tiltyard.wire.messages import Message
from tiltyard.wire.replies import HANDSHAKE

_PROPERTIES = {1: (1,), 2: (4, 1), 3: (1, 2, 2)}  # of each dimension, by rank


class WireFormat(NamedTuple):
    """The layout of images that the trainer can read."""

    channels_first: bool = True
    channel_mapping: bool = True

    @classmethod
    def of(cls, init: Message) -> "WireFormat":
        """Read it from the trainer's answer to the greeting. mlagents 0.x expects (H, W, C)."""
        return cls(
            channels_first=not init.package_version.startswith("0."),
            channel_mapping=init.capabilities.compressedChannelMapping,
        )


def greeting() -> Message:
    """Return a game's first request, with its versions and its capabilities."""
    capabilities = messages.CAPABILITIES | {"trainingAnalytics": False}
    init = HANDSHAKE | {"name": "AcademySingleton", "capabilities": capabilities}
    return messages.envelope(unity_output={"rl_initialization_output": init})


class Encoder:
    """Turns the reports of one connection into requests, describing each behavior once."""

    def __init__(self, wire_format: WireFormat) -> None:
        self._wire_format = wire_format
        self._described: set[str] = set()

    def encode(self, report: Report) -> Message:
        """Return the request for a report. An agent's final record precedes its next decision."""
        message = messages.envelope()
        output = message.unity_output
        output.rl_output.side_channel = report.messages
        for key in report.decisions | report.terminals:
            spec = report.specs[key]
            infos = output.rl_output.agent_infos.add(key=key).value.value
            if key not in self._described:
                self._described.add(key)
                brain = output.rl_initialization_output.brain_parameters.add(is_training=True)
                describe(brain, key, spec.actions)
            for done, steps in [(True, report.terminals), (False, report.decisions)]:
                for row in range(len(steps[key].agent) if key in steps else 0):
                    write_record(infos.add(), spec, steps[key], row, done, self._wire_format)
        return message


def describe(brain: Message, key: str, actions: ActionSpec) -> None:
    """Fill in a `BrainParameters` message."""
    brain.brain_name = key
    brain.action_spec.num_continuous_actions = actions.continuous
    brain.action_spec.num_discrete_actions = len(actions.branches)
    brain.action_spec.discrete_branch_sizes.extend(actions.branches)
    vector_actions.write_spec(brain, actions)


def write_record(
    info: Message, spec: BehaviorSpec, steps: Steps, row: int, done: bool, wire_format: WireFormat
) -> None:
    """Fill in an `AgentInfo` message from one row of `steps`."""
    info.id = steps.agent.item(row)
    info.reward = steps.reward.item(row)
    info.done = done
    info.max_step_reached = steps.interrupted.item(row)
    info.group_id = steps.group.item(row)
    info.group_reward = steps.group_reward.item(row)
    if spec.actions.branches and not steps.action_mask[row].all():
        info.action_mask = (~steps.action_mask[row]).tobytes()
    for sensor, column in zip(spec.observations, steps.obs, strict=True):
        observation = info.observations.add(name=sensor.name, observation_type=int(sensor.goal))
        # In a recording of such a package, floats that are declared C,H,W would be read as H,W,C.
        ambiguous = images.writes_channels_last(spec.release) and not sensor.as_bytes
        layout = wire_format._replace(channels_first=False) if ambiguous else wire_format
        _write_observation(observation, sensor, column[row], layout)


def _write_observation(
    observation: Message, sensor: ObservationSpec, values: NDArray[Any], wire_format: WireFormat
) -> None:
    axes = (1, 2, 0) if values.ndim == 3 and not wire_format.channels_first else range(values.ndim)
    observation.shape.extend(values.shape[axis] for axis in axes)
    observation.dimension_properties.extend(_PROPERTIES[values.ndim][axis] for axis in axes)
    if not (sensor.as_bytes and (len(values) in (1, 3) or wire_format.channel_mapping)):
        floats = values / np.float32(255) if sensor.as_bytes else values
        observation.float_data.data = floats.transpose(axes).astype("<f4").tobytes()
        return
    # Three channels to a PNG. Grey fills all three, and other counts are padded and mapped.
    channels = len(values)
    padding = -channels % 3
    if channels not in (1, 3):
        observation.compressed_channel_mapping.extend(list(range(channels)) + [-1] * padding)
    planes = values[list(range(channels)) + [0] * padding]
    data = io.BytesIO()
    for rgb in planes.reshape(-1, 3, *planes.shape[1:]):
        Image.fromarray(np.stack(rgb, axis=2)).save(data, "PNG", compress_level=1)
    observation.compression_type = messages.PNG
    observation.compressed_data = data.getvalue()


def read_command(reply: Message, specs: Mapping[str, BehaviorSpec]) -> Command | None:
    """Decode the trainer's reply. Return None if it tells the game to stop."""
    rl_input = reply.unity_input.rl_input
    if reply.header.status != messages.OK or rl_input.command == messages.QUIT:
        return None
    actions = {
        entry.key: _read_actions(entry.key, entry.value.value, specs[entry.key].actions)
        for entry in rl_input.agent_actions
        if entry.key in specs and entry.value.value
    }
    return Command(actions, rl_input.command == messages.RESET, rl_input.side_channel)


def _read_actions(key: str, given: Message, spec: ActionSpec) -> Actions:
    try:
        if given[0].continuous_actions or given[0].discrete_actions:
            floats = np.frombuffer(b"".join(action.continuous_actions for action in given), "<f4")
            discrete = np.array([action.discrete_actions[:] for action in given], np.int32)
        else:
            floats, discrete = vector_actions.read_actions(given, spec)
        rows = len(given)
        return Actions(
            floats.reshape(rows, spec.continuous), discrete.reshape(rows, len(spec.branches))
        )
    except ValueError as error:
        raise GameError(f"The trainer sent actions of the wrong size for '{key}'.") from error
