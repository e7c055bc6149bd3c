"""The bytes of side channels.

A frame is one message, with the id of its channel and its length in front. `Writer` and `Reader`
encode the values inside a message.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import Self, TypeVar
from uuid import UUID

from tiltyard.core.errors import GameError

_HEAD = struct.Struct("<16si")
_Value = TypeVar("_Value")


def frame(channel: UUID, payload: bytes) -> bytes:
    return _HEAD.pack(channel.bytes_le, len(payload)) + payload


def frame_queued(channel: UUID, queue: list[bytes]) -> bytes:
    """Remove the messages from a channel's queue, and return them as frames."""
    queued = queue[:]
    del queue[: len(queued)]  # another thread may have added more since
    return b"".join(frame(channel, payload) for payload in queued)


def frames(data: bytes) -> Iterator[tuple[UUID, bytes]]:
    """Yield the channel's id and the message of each frame."""
    message = Reader(data)
    while message.remaining:
        channel, size = _HEAD.unpack(message.raw(_HEAD.size))
        yield UUID(bytes_le=channel), message.raw(size)


class Writer:
    """Builds a message for Unity's `IncomingMessage`. Chain the calls, then call `bytes()`."""

    def __init__(self) -> None:
        self.buffer = bytearray()

    def __bytes__(self) -> bytes:
        return bytes(self.buffer)

    def boolean(self, value: bool) -> Self:
        return self._pack("?", value)

    def int32(self, value: int) -> Self:
        return self._pack("i", value)

    def float32(self, value: float) -> Self:
        return self._pack("f", value)

    def floats(self, values: Sequence[float]) -> Self:
        return self._pack(f"i{len(values)}f", len(values), *values)

    def string(self, value: str) -> Self:
        """Unity reads ASCII only, so anything else raises UnicodeEncodeError."""
        return self._pack(f"i{len(value)}s", len(value), value.encode("ascii"))

    def _pack(self, layout: str, *values: object) -> Self:
        self.buffer += struct.pack("<" + layout, *values)
        return self


class Reader:
    """Reads what Unity's `OutgoingMessage` wrote. At the end, each read gives its default."""

    def __init__(self, buffer: bytes, offset: int = 0) -> None:
        self.buffer = buffer
        self.offset = offset

    @property
    def remaining(self) -> int:
        return max(len(self.buffer) - self.offset, 0)

    def boolean(self, default: bool = False) -> bool:
        return self._unpack("?", default)

    def int32(self, default: int = 0) -> int:
        return self._unpack("i", default)

    def float32(self, default: float = 0.0) -> float:
        return self._unpack("f", default)

    def floats(self, default: Sequence[float] = ()) -> list[float]:
        if not self.remaining:
            return list(default)
        return [value for (value,) in struct.iter_unpack("<f", self.raw(4 * self.int32()))]

    def string(self, default: str = "") -> str:
        return str(self.raw(self.int32()), errors="replace") if self.remaining else default

    def raw(self, size: int) -> bytes:
        """Read exactly `size` bytes, or raise `GameError`."""
        if not 0 <= size <= self.remaining:
            raise GameError(
                f"A side-channel message is cut short: {size} bytes were expected "
                f"and {self.remaining} are left. Check that both sides use the same layout."
            )
        self.offset += size
        return self.buffer[self.offset - size : self.offset]

    def _unpack(self, code: str, default: _Value) -> _Value:
        layout = struct.Struct("<" + code)
        return layout.unpack(self.raw(layout.size))[0] if self.remaining else default
