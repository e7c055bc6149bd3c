"""A message from the game, under ML-Agents' names for `Reader`'s methods."""

from tiltyard.wire.framing import Reader


class IncomingMessage:
    """Reads what Unity's `OutgoingMessage` wrote. At the end, each read gives its default."""

    def __init__(self, buffer: bytes, offset: int = 0) -> None:
        self.buffer = buffer
        self._reader = Reader(bytes(buffer[offset:]))

    @property
    def offset(self) -> int:
        return len(self.buffer) - self._reader.remaining

    def read_bool(self, default_value: bool = False) -> bool:
        return self._reader.boolean(default_value)

    def read_int32(self, default_value: int = 0) -> int:
        return self._reader.int32(default_value)

    def read_float32(self, default_value: float = 0.0) -> float:
        return self._reader.float32(default_value)

    def read_float32_list(self, default_value: list[float] | None = None) -> list[float]:
        return self._reader.floats(default_value or ())

    def read_string(self, default_value: str = "") -> str:
        return self._reader.string(default_value)

    def get_raw_bytes(self) -> bytes:
        """Return the whole message, including what has been read."""
        return bytearray(self.buffer)  # type: ignore[return-value]
