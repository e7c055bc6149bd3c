"""API-2, the protocol of late 2017: JSON and single words on a socket, only partly framed.

One step takes several messages each way. `Connection` turns them into one request and one reply,
as gRPC would give. `Api2` decodes those requests and encodes those replies.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tiltyard.core.errors import GameError
from tiltyard.core.limits import MESSAGE_BYTES
from tiltyard.wire.http2 import ProtocolError
from tiltyard.wire.legacy.brains import Academy, Brain, BrainActions, BrainState, Camera

VERSION = "API-2"
OPENING = b"{"
_PROMPTS = {b"RESET": b"CONFIG_REQUEST", b"STEP": b"STEPPING"}  # the game's answer to a command
_ENDINGS = {b"True": b"True", b"Fals": b"False"}  # of a state, by their first four bytes
_MAX_HELLO_BYTES = 2**20
_MAX_MEMORY_SIZE = 2**16
_MALFORMED = (KeyError, OverflowError, RecursionError, TypeError, ValueError)
_LENGTH = 4  # bytes in front of a frame


class Connection:
    """One game's connection, with the same methods as `http2.Connection`.

    A request is the game's greeting, or the frames of a state and the word that ends them. A reply
    is RESET or STEP, followed by its JSON. Any other reply makes the game exit.
    """

    def __init__(self) -> None:
        self.output = bytearray()
        self._input = bytearray()
        self._greeted = False
        self._parsed = 0  # bytes of the input that are whole frames
        self._prompt = b""  # what the game should send next
        self._argument = b""  # the answer to that prompt

    def receive(self, data: bytes | memoryview) -> list[tuple[int, bytes]]:
        self._input += data
        if not self._greeted:
            size = self._hello_size()
        elif self._prompt and not self._answer_prompt():
            return []
        else:
            size = self._state_size()
        request = bytes(self._input[:size])
        del self._input[:size]
        return [(0, request)] if size else []

    def reply(self, stream: int, message: bytes) -> None:
        command, _, self._argument = message.partition(b" ")
        self._prompt = _PROMPTS.get(command, b"")
        self.output += command if self._prompt else b"EXIT"

    def _hello_size(self) -> int:
        """Return the length of the greeting, or 0 if it is not complete yet."""
        if len(self._input) > _MAX_HELLO_BYTES:
            raise ProtocolError("its greeting does not end")
        try:
            json.loads(self._input)
        except (ValueError, RecursionError):
            return 0
        self._greeted = True
        return len(self._input)

    def _answer_prompt(self) -> bool:
        """Answer the game's prompt, or return False if only its start has arrived.

        Builds differ in their words, so any unexpected bytes count as a whole prompt.
        """
        if len(self._input) < len(self._prompt) and self._prompt.startswith(self._input):
            return False
        usual = self._input.startswith(self._prompt)
        del self._input[: len(self._prompt) if usual else None]
        self._prompt = b""
        self.output += self._argument
        return True

    def _state_size(self) -> int:
        """Acknowledge each whole frame. Return the length of the state, or 0 if more must come."""
        while len(self._input) >= self._parsed + _LENGTH:
            head = bytes(self._input[self._parsed : self._parsed + _LENGTH])
            if head in _ENDINGS:
                size = self._parsed + len(_ENDINGS[head])
                if size > len(self._input):
                    break
                self._parsed = 0
                return size
            end = self._parsed + _LENGTH + int.from_bytes(head, "little")
            if end > MESSAGE_BYTES:  # as a length, either ending is above it
                raise ProtocolError("its state is larger than 1 GiB")
            if end > len(self._input):
                break
            self._parsed = end
            self.output += b"RECEIVED"
        return 0


class Api2:
    """Decodes the requests and encodes the replies of API-2."""

    def __init__(self, request: bytes) -> None:
        try:
            hello = json.loads(request)
            version = hello.get("apiNumber", "API-1")
            if version != VERSION:
                raise GameError(
                    f"The game speaks {version}. Of its time, only {VERSION} and API-4 are known."
                )
            external = hello["externalBrainNames"] or ()
            brains = {
                name: _brain(given, name in external)
                for name, given in zip(hello["brainNames"], hello["brainParameters"], strict=True)
            }
            parameters = dict(hello["resetParameters"] or {})
            self.academy = Academy(
                version, hello["AcademyName"], hello["logPath"], brains, parameters
            )
        except _MALFORMED as error:
            raise GameError(f"The game's greeting is not one of {VERSION}: {error!r}.") from error

    def welcome(self, seed: int) -> None:
        """API-2 has no answer to the greeting, and no seed."""

    def reset(self, training: bool, parameters: Mapping[str, float]) -> bytes:
        content = {"train_model": training, "parameters": dict(parameters)}
        return b"RESET " + json.dumps(content).encode()

    def step(self, by_brain: Mapping[str, BrainActions]) -> bytes:
        content = {
            "action": {name: _flat(each.actions) for name, each in by_brain.items()},
            "memory": {name: _flat(each.memories) for name, each in by_brain.items()},
            "value": {name: _flat(each.values) for name, each in by_brain.items()},
        }
        return b"STEP " + json.dumps(content).encode()

    def read(self, request: bytes) -> tuple[bool, dict[str, BrainState]]:
        """Return whether the scene needs a reset, and the step of each brain."""
        frames = _frames(request)
        states = {}
        try:
            for frame in frames:
                given = json.loads(frame)
                name = given["brain_name"]
                states[name] = _state(self.academy.brains[name], given, frames)
        except (*_MALFORMED, StopIteration) as error:
            raise GameError(
                f"The game sent a state that does not fit its brains: {error!r}."
            ) from error
        return request.endswith(b"True"), states


def _flat(values: Any) -> Any:
    return np.ravel(values).astype(float).tolist()


def _brain(given: Mapping[str, Any], external: bool) -> Brain:
    cameras = given["cameraResolutions"] or ()
    if not 0 <= int(given["memorySize"]) <= _MAX_MEMORY_SIZE:
        raise ValueError(f"the limit of memorySize is {_MAX_MEMORY_SIZE}")
    return Brain(
        external=external,
        state_size=int(given["stateSize"]),
        stacked=1,
        discrete_state=given["stateSpaceType"] == 0,
        cameras=tuple(Camera(c["width"], c["height"], bool(c["blackAndWhite"])) for c in cameras),
        action_size=int(given["actionSize"]),
        discrete_action=given["actionSpaceType"] == 0,
        action_descriptions=tuple(given["actionDescriptions"] or ()),
        memory_size=int(given["memorySize"]),
    )


def _state(brain: Brain, given: Mapping[str, Any], frames: Iterator[bytes]) -> BrainState:
    n = len(given["agents"])

    def rows(key: str, width: int = -1) -> Any:
        values = np.array(given[key] or (), float)
        return values.reshape(n, width if values.size else max(width, 0))

    return BrainState(
        agents=np.array(given["agents"], np.int64).reshape(n).tolist(),
        vectors=rows("states", 1 if brain.discrete_state else brain.state_size),
        images=[camera.read_images([next(frames) for _ in range(n)]) for camera in brain.cameras],
        texts=[""] * n,
        memories=rows("memories"),
        rewards=rows("rewards", 1)[:, 0].tolist(),
        done=rows("dones", 1)[:, 0].astype(bool).tolist(),
        max_reached=[False] * n,
        previous_actions=rows("actions"),
        previous_texts=[""] * n,
    )


def _frames(request: bytes) -> Iterator[bytes]:
    at = 0
    while request[at : at + 6] not in _ENDINGS.values():
        start = at + _LENGTH
        at = start + int.from_bytes(request[at:start], "little")
        yield request[start:at]
