"""Named numbers that either side can set."""

from uuid import UUID

from mlagents_envs.side_channel.side_channel import IncomingMessage, SideChannel
from tiltyard.wire import channels
from tiltyard.wire.framing import Writer


class FloatPropertiesChannel(SideChannel):
    """Keeps the latest value of each name, from the script or from the game."""

    def __init__(self, channel_id: UUID | None = None) -> None:
        super().__init__(channel_id or channels.FLOAT_PROPERTIES)
        self._values: dict[str, float] = {}

    def on_message_received(self, msg: IncomingMessage) -> None:
        key = msg.read_string()
        self._values[key] = msg.read_float32()

    def set_property(self, key: str, value: float) -> None:
        self._send(bytes(Writer().string(key).float32(value)))
        self._values[key] = value

    def get_property(self, key: str) -> float | None:
        return self._values.get(key)

    def list_properties(self) -> list[str]:
        return list(self._values)

    def get_property_dict_copy(self) -> dict[str, float]:
        return dict(self._values)
