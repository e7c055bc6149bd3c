"""A message to the game, under ML-Agents' names for `Writer`'s methods."""

from collections.abc import Sequence

from tiltyard.wire.framing import Writer


class OutgoingMessage(Writer):
    """Builds a message for Unity's `IncomingMessage`."""

    def write_bool(self, b: bool) -> None:
        self.boolean(b)

    def write_int32(self, i: int) -> None:
        self.int32(i)

    def write_float32(self, f: float) -> None:
        self.float32(f)

    def write_float32_list(self, float_list: Sequence[float]) -> None:
        self.floats(float_list)

    def write_string(self, s: str) -> None:
        self.string(s)

    def set_raw_bytes(self, buffer: bytes | bytearray) -> None:
        """Replace all that has been written."""
        self.buffer = bytearray(buffer)
