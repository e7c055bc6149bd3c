"""API-2, of late 2017: JSON and bare words on a socket, only some of them framed.

`Connection` turns each of its dialogues into one request and one reply, as gRPC would give, however
the bytes are split or joined on the way. `Api2` reads and writes those.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tiltyard.core.errors import GameError
from tiltyard.core.limits import MESSAGE_BYTES
from tiltyard.wire.http2 import ProtocolError
from tiltyard.wire.legacy.brains import Academy, Brain, BrainState, Camera, Orders, pictures

VERSION = "API-2"
OPENING = b"{"
_PROMPTS = {b"RESET": b"CONFIG_REQUEST", b"STEP": b"STEPPING"}  # the game's answer to a command
_ENDINGS = {b"True": True, b"False": False}  # of a state: whether the whole scene is done
_MOST_HELLO, _MOST_MEMORY = 2**20, 2**16  # bytes, values
_MISFITS = (KeyError, OverflowError, RecursionError, TypeError, ValueError)
_LENGTH = 4


class Connection:
    """A request is the game's hello, or the frames of a state with their ending.

    A reply is a command and its JSON. Any other makes the game exit.
    """

    def __init__(self) -> None:
        self.output = bytearray()
        self._input, self._greeted = bytearray(), False
        self._parsed = 0  # bytes of the input that are whole frames
        self._prompt, self._argument = b"", b""  # what the game should say next, and our answer

    def receive(self, data: bytes | memoryview) -> list[tuple[int, bytes]]:
        self._input += data
        if not self._greeted:
            size = self._hello()
        elif self._prompt and not self._answer_prompt():
            return []
        else:
            size = self._state()
        request, self._input[:size] = bytes(self._input[:size]), b""
        return [(0, request)] if size else []

    def reply(self, stream: int, message: bytes) -> None:
        command, _, self._argument = message.partition(b" ")
        self._prompt = _PROMPTS.get(command, b"")
        self.output += command if self._prompt else b"EXIT"

    def _hello(self) -> int:
        if len(self._input) > _MOST_HELLO:
            raise ProtocolError("its greeting does not end")
        try:
            json.loads(self._input)
        except (ValueError, RecursionError):
            return 0
        self._greeted = True
        return len(self._input)

    def _answer_prompt(self) -> bool:
        """Builds differ in their words, so anything but the start of the usual one counts."""
        if len(self._input) < len(self._prompt) and self._prompt.startswith(self._input):
            return False
        usual = self._input.startswith(self._prompt)
        del self._input[: len(self._prompt) if usual else None]
        self._prompt = b""
        self.output += self._argument
        return True

    def _state(self) -> int:
        while len(head := bytes(self._input[self._parsed : self._parsed + 5])) >= _LENGTH:
            if ending := next(
                (word for word in _ENDINGS if word[:_LENGTH] == head[:_LENGTH]), None
            ):
                if len(head) < len(ending):
                    break
                size, self._parsed = self._parsed + len(ending), 0
                return size
            end = self._parsed + _LENGTH + int.from_bytes(head[:_LENGTH], "little")
            if end > MESSAGE_BYTES:  # as a length, either ending is above it
                raise ProtocolError("its state is larger than 1 GiB")
            if end > len(self._input):
                break
            self._parsed = end
            self.output += b"RECEIVED"
        return 0


class Api2:
    def __init__(self, request: bytes) -> None:
        try:
            hello = json.loads(request)
            if (version := hello.get("apiNumber", "API-1")) != VERSION:
                raise GameError(
                    f"The game speaks {version}. Of its time, only {VERSION} and API-4 are known."
                )
            names, external = hello["brainNames"], hello["externalBrainNames"] or ()
            brains = {
                name: _brain(given, name in external)
                for name, given in zip(names, hello["brainParameters"], strict=True)
            }
            parameters = dict(hello["resetParameters"] or {})
            self.academy = Academy(
                version, hello["AcademyName"], hello["logPath"], brains, parameters
            )
        except _MISFITS as error:
            raise GameError(f"The game's greeting is not one of {VERSION}: {error!r}.") from error

    def welcome(self, seed: int) -> None:
        """It has no seed."""

    def reset(self, training: bool, parameters: Mapping[str, float]) -> bytes:
        return (
            b"RESET "
            + json.dumps({"train_model": training, "parameters": dict(parameters)}).encode()
        )

    def step(self, orders: Mapping[str, Orders]) -> bytes:
        fields = {"action": "actions", "memory": "memories", "value": "values"}
        content = {
            key: {
                name: np.ravel(getattr(o, field)).astype(float).tolist()
                for name, o in orders.items()
            }
            for key, field in fields.items()
        }
        return b"STEP " + json.dumps(content).encode()

    def read(self, request: bytes) -> tuple[bool, dict[str, BrainState]]:
        frames, states = _frames(request), {}
        try:
            for frame in frames:
                given = json.loads(frame)
                states[given["brain_name"]] = _state(
                    self.academy.brains[given["brain_name"]], given, frames
                )
        except (*_MISFITS, StopIteration) as error:
            raise GameError(
                f"The game sent a state that does not fit its brains: {error!r}."
            ) from error
        return request.endswith(b"True"), states


def _brain(given: Mapping[str, Any], external: bool) -> Brain:
    cameras = given["cameraResolutions"] or ()
    if not 0 <= int(given["memorySize"]) <= _MOST_MEMORY:
        raise ValueError(f"the limit of memorySize is {_MOST_MEMORY}")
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
        images=[pictures([next(frames) for _ in range(n)], camera) for camera in brain.cameras],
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
    while request[at : at + 6] not in _ENDINGS:
        start = at + _LENGTH
        at = start + int.from_bytes(request[at:start], "little")
        yield request[start:at]
