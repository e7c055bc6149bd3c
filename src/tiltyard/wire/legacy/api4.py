"""API-4, the protocol of ML-Agents 0.4. It uses gRPC like 1.x, but with other messages."""

from collections.abc import Mapping, Sequence
from functools import cache
from types import SimpleNamespace

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from tiltyard.core.errors import GameError
from tiltyard.core.games import GameQuit
from tiltyard.wire import messages, schema
from tiltyard.wire.legacy.brains import Academy, Brain, BrainActions, BrainState, Camera
from tiltyard.wire.messages import Message

VERSION = "API-4"
_EXTERNAL = 2  # Brain.kind

_SCHEMA = {
    "Envelope": {1: "Header header", 2: "Output output", 3: "Input input"},
    "Header": {1: "int32 status"},
    "Output": {1: "State state", 2: "Hello hello"},
    "Input": {1: "Command command", 2: "Welcome welcome"},
    "Hello": {
        1: "string name",
        2: "string version",
        3: "string log_path",
        5: "Brain[] brains",
        6: "Parameters parameters",
    },
    "Welcome": {1: "int32 seed"},
    "Parameters": {1: "float{} values"},
    "Brain": {
        1: "int32 state_size",
        2: "int32 stacked",
        3: "int32 action_size",
        4: "Camera[] cameras",
        5: "string[] action_descriptions",
        6: "bool continuous_action",
        7: "bool continuous_state",
        8: "string name",
        9: "int32 kind",
    },
    "Camera": {1: "int32 width", 2: "int32 height", 3: "bool grey"},
    "State": {1: "bool global_done", 2: "Agents{} brains"},
    "Agents": {1: "Agent[] agents"},
    "Agent": {
        1: "float[] vector",
        2: "bytes[] images",
        3: "string text",
        4: "float[] previous_action",
        5: "string previous_text",
        6: "float[] memory",
        7: "float reward",
        8: "bool done",
        9: "bool max_reached",
        10: "int32 id",
    },
    "Command": {
        1: "Actions{} brains",
        2: "Parameters parameters",
        3: "bool training",
        4: "int32 kind",
    },
    "Actions": {1: "Action[] actions"},
    "Action": {1: "float[] action", 2: "string text", 3: "float[] memory"},
}


@cache
def classes() -> SimpleNamespace:
    return schema.build(_SCHEMA)


class Api4:
    """Decodes the requests and encodes the replies of API-4."""

    def __init__(self, request: bytes) -> None:
        hello = _parse(request).output.hello
        brains = {
            brain.name: Brain(
                external=brain.kind == _EXTERNAL,
                state_size=brain.state_size,
                stacked=brain.stacked,
                discrete_state=not brain.continuous_state,
                cameras=tuple(Camera(c.width, c.height, c.grey) for c in brain.cameras),
                action_size=brain.action_size,
                discrete_action=not brain.continuous_action,
                action_descriptions=tuple(brain.action_descriptions),
                memory_size=0,
            )
            for brain in hello.brains
        }
        parameters = dict(hello.parameters.values)
        self.academy = Academy(hello.version, hello.name, hello.log_path, brains, parameters)

    def welcome(self, seed: int) -> bytes:
        return _reply(welcome={"seed": seed})

    def reset(self, training: bool, parameters: Mapping[str, float]) -> bytes:
        values = {"values": dict(parameters)}
        return _reply(command={"kind": messages.RESET, "training": training, "parameters": values})

    def step(self, by_brain: Mapping[str, BrainActions]) -> bytes:
        brains = {name: classes().Actions() for name in by_brain}
        for name, each in by_brain.items():
            rows = zip(each.actions.tolist(), each.memories.tolist(), each.texts, strict=True)
            for action, memory, text in rows:
                brains[name].actions.add(action=action, memory=memory, text=text)
        return _reply(command={"kind": messages.STEP, "brains": brains})

    def read(self, request: bytes) -> tuple[bool, dict[str, BrainState]]:
        """Return whether the scene needs a reset, and the step of each brain."""
        state = _parse(request).output.state
        try:
            states = {
                name: _state(brain, state.brains[name].agents)
                for name, brain in self.academy.brains.items()
                if name in state.brains
            }
        except IndexError as error:
            raise GameError("The game sent fewer images than its brain has cameras.") from error
        return state.global_done, states


def _state(brain: Brain, agents: Message) -> BrainState:
    memories = [agent.memory for agent in agents]
    return BrainState(
        agents=[agent.id for agent in agents],
        vectors=_padded([agent.vector for agent in agents]),
        images=[
            camera.read_images([agent.images[i] for agent in agents])
            for i, camera in enumerate(brain.cameras)
        ],
        texts=[agent.text for agent in agents],
        memories=_padded(memories if any(memories) else []),
        rewards=[agent.reward for agent in agents],
        done=[agent.done for agent in agents],
        max_reached=[agent.max_reached for agent in agents],
        previous_actions=_padded([agent.previous_action for agent in agents]),
        previous_texts=[agent.previous_text for agent in agents],
    )


def _padded(rows: Sequence[Sequence[float]]) -> NDArray[np.float64]:
    """Return the rows as one array, with zeros after the short ones."""
    result = np.zeros((len(rows), max(map(len, rows), default=0)))
    for padded, row in zip(result, rows, strict=True):
        padded[: len(row)] = row[:]
    return result


def _parse(request: bytes) -> Message:
    try:
        message = classes().Envelope.FromString(request)
    except DecodeError as error:
        raise GameError(f"The game sent something that is not a message of {VERSION}.") from error
    if message.header.status != messages.OK:
        raise GameQuit
    return message


def _reply(**content: object) -> bytes:
    reply = classes().Envelope(header={"status": messages.OK}, input=content)
    return bytes(reply.SerializeToString())
