"""A side channel for plain bytes."""

from uuid import UUID

from mlagents_envs.side_channel.side_channel import IncomingMessage, SideChannel


class RawBytesChannel(SideChannel):
    """Sends bytes, and keeps the messages that it receives until they are fetched."""

    def __init__(self, channel_id: UUID) -> None:
        super().__init__(channel_id)
        self._received: list[bytes] = []

    def on_message_received(self, msg: IncomingMessage) -> None:
        self._received.append(msg.get_raw_bytes())

    def get_and_clear_received_messages(self) -> list[bytes]:
        received, self._received = self._received, []
        return received

    def send_raw_data(self, data: bytes | bytearray) -> None:
        self._send(data)
