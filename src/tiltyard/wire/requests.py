"""Decodes a game's requests in protocol 1.x: first its greeting, then one `Report` a step.

A record is one agent's `AgentInfo` message: its observations, its reward and its action mask.
"""

import re
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from tiltyard.core import limits
from tiltyard.core.errors import GameError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ImageOrder, ObservationSpec, Release
from tiltyard.core.steps import Bools, Report, Steps
from tiltyard.wire import images, messages
from tiltyard.wire.legacy import vector_actions
from tiltyard.wire.messages import Message
from tiltyard.wire.replies import PROTOCOL_VERSION

_FIELDS = {"id": np.int32, "reward": np.float32, "group_id": np.int32, "group_reward": np.float32}
_SCALARS = np.dtype(list(_FIELDS.items()))
_read_scalars = attrgetter(*_FIELDS)

RELEASE_OF_BOTH_ORDERS = (4, 0, 0)
"""As released it writes uncompressed images H,W,C. Later clones write C,H,W, as 4.0.1 does."""


class Greeting(NamedTuple):
    """The versions that a game names in its first request."""

    protocol: str
    package: str

    @property
    def release(self) -> tuple[int, ...] | None:
        """The Unity package's version as numbers, if it has that form."""
        match = re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", self.package)
        return tuple(map(int, match.groups())) if match else None


def parse(data: bytes) -> Message:
    """Return the `UnityMessage` in a request's bytes."""
    try:
        return messages.classes().UnityMessage.FromString(data)
    except DecodeError as error:
        raise GameError(
            "The game sent something that is not an ML-Agents message. "
            "Check that it uses com.unity.ml-agents 1.0 or later."
        ) from error


def is_greeting(request: Message) -> bool:
    return bool(request.unity_output.rl_initialization_output.communication_version)


def read_greeting(request: Message) -> Greeting:
    """Return the game's versions. Raise `GameError` if its protocol is not 1.x."""
    init = request.unity_output.rl_initialization_output
    greeting = Greeting(init.communication_version, init.package_version)
    if greeting.protocol.partition(".")[0] != "1":
        hint = " Or step this one with `unityagents`." if greeting.protocol == "API-4" else ""
        raise GameError(
            f"The game speaks protocol version {greeting.protocol or 'unknown'} (Unity package "
            f"{greeting.package or 'unknown'}), and Tiltyard speaks 1.0.0 to {PROTOCOL_VERSION}. "
            f"Build the game with a com.unity.ml-agents release from 1.0 to 4.x.{hint}"
        )
    return greeting


class Decoder:
    """Turns the requests of one connection into reports, learning behaviors as they appear."""

    def __init__(self, greeting: Greeting, image_order: ImageOrder = "auto") -> None:
        self._release = greeting.release
        if self._release == RELEASE_OF_BOTH_ORDERS and image_order == "chw":
            self._release = (4, 0, 1)  # in the specs too, so that demonstrations are read alike
        self._actions: dict[str, ActionSpec] = {}
        self._specs: dict[str, BehaviorSpec] = {}
        self._readers: dict[str, StepReader] = {}

    def decode(self, request: Message) -> Report:
        """Return the step in a request: `Steps` with one row an agent, for each behavior."""
        output = request.unity_output
        for brain in output.rl_initialization_output.brain_parameters:
            self._actions[brain.brain_name] = action_spec(brain)
            if len(self._actions) > limits.BEHAVIORS:
                raise GameError(f"The game has more than {limits.BEHAVIORS:,} behaviors and teams.")
        report = Report(self._specs, messages=output.rl_output.side_channel)
        for entry in output.rl_output.agent_infos:
            if len(entry.value.value) > limits.AGENTS:
                raise GameError(f"'{entry.key}' has more than {limits.AGENTS:,} agents in a step.")
            key = entry.key
            records = list(entry.value.value)
            if not records:
                continue
            if key not in self._specs:
                self._add_behavior(key, records[0])
            limits.check_step(key, self._specs[key], len(records))
            if ended := [record for record in records if record.done]:
                report.terminals[key] = self._readers[key].read(ended, ended=True)
                records = [record for record in records if not record.done]
            if records:
                report.decisions[key] = self._readers[key].read(records, ended=False)
        return report

    def _add_behavior(self, key: str, record: Message) -> None:
        if key not in self._actions:
            raise GameError(f"The game sent agents of '{key}' without describing that behavior.")
        self._specs[key] = behavior_spec(key, record, self._actions[key], self._release)
        self._readers[key] = StepReader(key, self._specs[key])


def behavior_spec(key: str, record: Message, actions: ActionSpec, release: Release) -> BehaviorSpec:
    """Return a behavior's spec. A game describes the sensors only in the agents' records."""
    sensors = []
    for observation in record.observations:
        shape = tuple(observation.shape)
        if not 1 <= len(shape) <= 3 or min(shape) < 0:
            raise GameError(
                f"Sensor '{observation.name}' of '{key}' has the shape {list(shape)}. "
                "An observation has one, two or three dimensions."
            )
        image = len(shape) == 3
        sensors.append(
            ObservationSpec(
                shape=images.channels_first(observation, release) if image else shape,
                name=observation.name,
                goal=observation.observation_type == messages.GOAL_SIGNAL,
                as_bytes=image and observation.compression_type == messages.PNG,
            )
        )
    spec = BehaviorSpec(tuple(sensors), actions, release)
    limits.check_spec(key, spec)
    return spec


class StepReader:
    """Turns the records of one behavior into columns."""

    def __init__(self, key: str, spec: BehaviorSpec) -> None:
        self._key = key
        self._spec = spec
        self._images = {
            index: images.Decoder(sensor, spec.release)
            for index, sensor in enumerate(spec.observations)
            if len(sensor.shape) == 3
        }

    def read(self, records: Sequence[Message], *, ended: bool) -> Steps:
        """Return `Steps` with a row for each record. `ended` says that they end episodes."""
        sensors = [record.observations for record in records]
        count = len(self._spec.observations)
        counts = set(map(len, sensors))
        try:
            if counts != {count}:
                raise ValueError(f"agents have {sorted(counts | {count})} sensors")
            obs = tuple(self._column(i, [each[i] for each in sensors]) for i in range(count))
        except ValueError as error:
            raise GameError(
                f"Cannot read the observations of '{self._key}': {error}. "
                "All agents of a behavior need the same sensors, at the same sizes."
            ) from error
        scalars = np.fromiter(map(_read_scalars, records), _SCALARS, len(records))
        interrupted = [record.max_step_reached for record in records] if ended else None
        return Steps(
            agent=scalars["id"],
            obs=obs,
            reward=scalars["reward"],
            action_mask=_action_mask(records, self._spec.actions.choices),
            interrupted=np.array(interrupted) if interrupted else np.zeros(len(records), bool),
            group=scalars["group_id"],
            group_reward=scalars["group_reward"],
        )

    def _column(self, index: int, observations: Sequence[Message]) -> NDArray[Any]:
        if index in self._images:
            return self._images[index].decode(observations)
        sensor = self._spec.observations[index]
        rows = [observation.float_data.data for observation in observations]
        size = sensor.size
        if wrong := set(map(len, rows)) - {4 * size}:
            raise ValueError(f"'{sensor.name}' has {wrong.pop() // 4} values instead of {size}")
        return np.frombuffer(b"".join(rows), "<f4").reshape(len(rows), *sensor.shape)


def action_spec(brain: Message) -> ActionSpec:
    """Return the actions that a `BrainParameters` message describes."""
    spec = brain.action_spec
    if spec.num_continuous_actions or spec.num_discrete_actions:
        actions = ActionSpec(spec.num_continuous_actions, tuple(spec.discrete_branch_sizes))
    else:
        actions = vector_actions.read_spec(brain)
    if actions.continuous < 0 or min(actions.branches, default=1) < 1:
        raise GameError(
            f"'{brain.brain_name}' has {actions.continuous} continuous actions and discrete "
            f"branches {list(actions.branches)}. Give each branch a size of at least 1 in "
            "Behavior Parameters, or remove it."
        )
    return actions


def _action_mask(records: Sequence[Message], choices: int) -> Bools:
    """Return [n, choices], True where a choice is available.

    A game marks the choices that are forbidden. A mask of the wrong length forbids nothing.
    """
    if not choices:
        return np.empty((len(records), 0), bool)
    unmasked = bytes(choices)
    sent = [record.action_mask for record in records]
    masks = [mask if len(mask) == choices else unmasked for mask in sent]
    action_mask: Bools = np.frombuffer(b"".join(masks), np.uint8).reshape(-1, choices) == 0
    return action_mask
