"""Side-channel bytes: frames, and the values inside a frame."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any, Self
from uuid import UUID

from tiltyard.core.errors import GameError

_HEAD = struct.Struct("<16si")


def frame(channel: UUID, payload: bytes) -> bytes:
    return _HEAD.pack(channel.bytes_le, len(payload)) + payload


def frames(data: bytes) -> Iterator[tuple[UUID, bytes]]:
    message = Reader(data)
    while message.remaining:
        channel, size = _HEAD.unpack(message.raw(_HEAD.size))
        yield UUID(bytes_le=channel), message.raw(size)


class Writer:
    """Builds a message as Unity's `IncomingMessage` reads it. Calls chain; `bytes()` ends it."""

    def __init__(self) -> None:
        self._data = bytearray()

    def __bytes__(self) -> bytes:
        return bytes(self._data)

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
        self._data += struct.pack("<" + layout, *values)
        return self


class Reader:
    """Reads what Unity's `OutgoingMessage` wrote. At the end, each read gives its default."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    @property
    def remaining(self) -> int:
        return len(self._data) - self._at

    def boolean(self, default: bool = False) -> bool:
        return bool(self._unpack("?", default))

    def int32(self, default: int = 0) -> int:
        return int(self._unpack("i", default))

    def float32(self, default: float = 0.0) -> float:
        return float(self._unpack("f", default))

    def floats(self, default: Sequence[float] = ()) -> list[float]:
        if not self.remaining:
            return list(default)
        return [value for (value,) in struct.iter_unpack("<f", self.raw(4 * self.int32()))]

    def string(self, default: str = "") -> str:
        return self.raw(self.int32()).decode(errors="replace") if self.remaining else default

    def raw(self, size: int) -> bytes:
        if not 0 <= size <= self.remaining:
            raise GameError(
                f"A side-channel message is cut short: {size} bytes were expected "
                f"and {self.remaining} are left. Check that both sides use the same layout."
            )
        self._at += size
        return self._data[self._at - size : self._at]

    def _unpack(self, code: str, default: float) -> Any:
        layout = struct.Struct("<" + code)
        return layout.unpack(self.raw(layout.size))[0] if self.remaining else default
