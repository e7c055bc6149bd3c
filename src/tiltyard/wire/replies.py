"""What the trainer says to a game."""

from collections.abc import Mapping
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.errors import GameError
from tiltyard.core.steps import Actions
from tiltyard.core.version import __version__
from tiltyard.wire import messages
from tiltyard.wire.messages import Message

PROTOCOL_VERSION = "1.5.0"
PACKAGE_VERSION = f"tiltyard-{__version__}"  # not a number, which would pass for an old ML-Agents
REPLY_LIMIT = 4 * 2**20  # gRPC's default, which games leave as it is
_HEADER = b"\x0a\x03\x08\xc8\x01"  # with the status OK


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
    """Written by hand, with no object for an agent. The numbers are those of `messages.SCHEMA`."""
    entries = [
        _field(1, _optional(1, key.encode()) + _field(2, _rows(*each)))
        for key, each in actions.items()
    ]
    rl_input = _field(1, b"".join(entries) + _optional(5, side_channel))  # needed even if empty
    return _within_limit(_HEADER + _field(3, rl_input))


def _rows(continuous: NDArray[Any], discrete: NDArray[Any]) -> bytes:
    # Games before protocol 1.3 read only the deprecated field: both kinds, as floats.
    floats = np.concatenate([continuous, discrete], axis=1, dtype="<f4")
    split, branches = 4 * continuous.shape[1], discrete.shape[1]
    if branches and (discrete >> 7).any():  # such a choice takes several bytes, so rows differ
        choices = (b"".join(map(_varint, row)) for row in discrete.tolist())
        return b"".join(map(_row, map(bytes, floats), repeat(split), choices))
    blank, first, second = _layout(split, branches)
    rows, data = blank.repeat(len(floats), axis=0), np.ascontiguousarray(floats).view(np.uint8)
    rows[:, first], rows[:, second] = data, data[:, :split]
    if branches:
        rows[:, -branches:] = discrete
    return rows.tobytes()


@cache
def _layout(split: int, branches: int) -> tuple[NDArray[np.uint8], slice, slice]:
    """A row of zeros, and the two places of its floats."""
    size = split + 4 * branches
    blank = _row(bytes(size), split, bytes(branches))
    second = len(blank) - len(_optional(7, bytes(branches)))
    first = second - len(_optional(6, bytes(split)))
    places = slice(first - size, first), slice(second - split, second)
    return np.frombuffer(blank, np.uint8)[None], *places


def _row(floats: bytes, split: int, choices: bytes) -> bytes:
    return _field(1, _optional(1, floats) + _optional(6, floats[:split]) + _optional(7, choices))


def _optional(number: int, content: bytes) -> bytes:
    return _field(number, content) if content else b""


def _field(number: int, content: bytes) -> bytes:
    return b"%c%b%b" % (number << 3 | 2, _varint(len(content)), content)


def _varint(value: int) -> bytes:
    value &= 2**64 - 1
    return b"%c" % value if value < 128 else b"%c%b" % (value & 127 | 128, _varint(value >> 7))


def goodbye() -> bytes:
    return _serialize(messages.envelope(messages.STOP))


def _serialize(reply: Message) -> bytes:
    return _within_limit(reply.SerializeToString())


def _within_limit(data: bytes) -> bytes:
    if len(data) > REPLY_LIMIT:
        raise GameError(
            f"The answer to one step is {len(data):,} bytes, and a Unity game accepts at most "
            f"{REPLY_LIMIT:,}. Put fewer agents in the scene and use --num-envs, or send less "
            "side-channel data at once."
        )
    return data
