"""A message from the game, under ML-Agents' names for `Reader`'s methods."""

from tiltyard.wire.framing import Reader


class IncomingMessage(Reader):
    """Reads what Unity's `OutgoingMessage` wrote. At the end, each read gives its default."""

    def read_bool(self, default_value: bool = False) -> bool:
        return self.boolean(default_value)

    def read_int32(self, default_value: int = 0) -> int:
        return self.int32(default_value)

    def read_float32(self, default_value: float = 0.0) -> float:
        return self.float32(default_value)

    def read_float32_list(self, default_value: list[float] | None = None) -> list[float]:
        return self.floats(default_value or ())

    def read_string(self, default_value: str = "") -> str:
        return self.string(default_value)

    def get_raw_bytes(self) -> bytes:
        """Return the whole message, including what has been read."""
        return bytearray(self.buffer)  # type: ignore[return-value]
