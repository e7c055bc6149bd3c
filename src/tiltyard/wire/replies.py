"""Encodes the trainer's replies to a game, in protocol 1.x."""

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

PROTOCOL_VERSION = "1.5.0"
PACKAGE_VERSION = f"tiltyard-{__version__}"  # not a number, which would pass for an old ML-Agents
HANDSHAKE = {
    "communication_version": PROTOCOL_VERSION,
    "package_version": PACKAGE_VERSION,
    "capabilities": messages.CAPABILITIES,
}
REPLY_LIMIT = 4 * 2**20  # gRPC's default, which games leave as it is
_HEADER = b"\x0a\x03\x08\xc8\x01"  # with the status OK


def welcome(seed: int, num_areas: int) -> bytes:
    """Encode the answer to a game's greeting."""
    init = HANDSHAKE | {"seed": seed, "num_areas": num_areas}
    return _serialize(rl_initialization_input=init)


def reset(side_channel: bytes) -> bytes:
    """Encode the command to reset, together with side-channel frames."""
    return _serialize(rl_input={"command": messages.RESET, "side_channel": side_channel})


def goodbye() -> bytes:
    """Encode the reply that makes a game disconnect."""
    return bytes(messages.envelope(messages.STOP).SerializeToString())


def step(actions: Mapping[str, Actions], side_channel: bytes = b"") -> bytes:
    """Encode each behavior's actions: `continuous` [n, continuous] and `discrete` [n, branches].

    The protobuf bytes are written by hand, because that needs no Python object for each agent.
    The field numbers are those of `messages.SCHEMA`.
    """
    entries = [
        _field(1, _optional(1, key.encode()) + _field(2, _rows(each.continuous, each.discrete)))
        for key, each in actions.items()
    ]
    rl_input = _field(1, b"".join(entries) + _optional(5, side_channel))  # needed even if empty
    return _within_limit(_HEADER + _field(3, rl_input))


def _rows(continuous: NDArray[Any], discrete: NDArray[Any]) -> bytes:
    """Encode an `AgentActionList`, by copying the numbers into rows that are encoded already."""
    # Games before protocol 1.3 read only the deprecated field: both kinds, as floats.
    floats = np.concatenate([continuous, discrete], axis=1, dtype="<f4")
    continuous_bytes = 4 * continuous.shape[1]
    branches = discrete.shape[1]
    if branches and (discrete >> 7).any():  # such a choice takes several bytes, so rows differ
        choices = (b"".join(map(_varint, row)) for row in discrete.tolist())
        return b"".join(map(_row, map(bytes, floats), repeat(continuous_bytes), choices))
    template, all_columns, continuous_columns = _template(continuous_bytes, branches)
    data = np.ascontiguousarray(floats).view(np.uint8)
    rows = template.repeat(len(floats), axis=0)
    rows[:, all_columns] = data
    rows[:, continuous_columns] = data[:, :continuous_bytes]
    if branches:
        rows[:, -branches:] = discrete
    return rows.tobytes()


@cache
def _template(continuous_bytes: int, branches: int) -> tuple[NDArray[np.uint8], slice, slice]:
    """Return an action of zeros [1, bytes], and where its deprecated and continuous fields are."""
    all_bytes = continuous_bytes + 4 * branches
    row = _row(bytes(all_bytes), continuous_bytes, bytes(branches))
    continuous_end = len(row) - len(_optional(7, bytes(branches)))
    all_end = continuous_end - len(_optional(6, bytes(continuous_bytes)))
    return (
        np.frombuffer(row, np.uint8)[None],
        slice(all_end - all_bytes, all_end),
        slice(continuous_end - continuous_bytes, continuous_end),
    )


def _row(floats: bytes, continuous_bytes: int, choices: bytes) -> bytes:
    """Encode one `AgentAction`."""
    continuous = floats[:continuous_bytes]
    return _field(1, _optional(1, floats) + _optional(6, continuous) + _optional(7, choices))


def _optional(number: int, content: bytes) -> bytes:
    return _field(number, content) if content else b""


def _field(number: int, content: bytes) -> bytes:
    return b"%c%b%b" % (number << 3 | 2, _varint(len(content)), content)


def _varint(value: int) -> bytes:
    value &= 2**64 - 1
    return b"%c" % value if value < 128 else b"%c%b" % (value & 127 | 128, _varint(value >> 7))


def _serialize(**unity_input: object) -> bytes:
    return _within_limit(messages.envelope(unity_input=unity_input).SerializeToString())


def _within_limit(data: bytes) -> bytes:
    if len(data) > REPLY_LIMIT:
        raise GameError(
            f"The answer to one step is {len(data):,} bytes, and a Unity game accepts at most "
            f"{REPLY_LIMIT:,}. Put fewer agents in the scene and use --num-envs, or send less "
            "side-channel data at once."
        )
    return data
