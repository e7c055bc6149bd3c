"""The base of a script's own channels."""

from abc import ABC, abstractmethod
from typing import Any
from uuid import UUID

from mlagents_envs.exception import UnityCommunicationException
from mlagents_envs.side_channel.incoming_message import IncomingMessage
from mlagents_envs.side_channel.outgoing_message import OutgoingMessage

__all__ = ["IncomingMessage", "OutgoingMessage", "SideChannel"]


class SideChannel(ABC):
    """One channel. A subclass defines `on_message_received`."""

    def __init__(self, channel_id: UUID) -> None:
        self._channel_id = channel_id
        self.message_queue: list[Any] = []

    @property
    def channel_id(self) -> UUID:
        return self._channel_id

    def queue_message_to_send(self, msg: OutgoingMessage) -> None:
        """Queue a message, which is sent with the next reset or step."""
        self.message_queue.append(msg.buffer)

    @abstractmethod
    def on_message_received(self, msg: IncomingMessage) -> None: ...

    def _send(self, payload: bytes | bytearray) -> None:
        self.message_queue.append(bytearray(payload))


class _OutgoingChannel(SideChannel):
    """A channel on which the game must not send."""

    def on_message_received(self, msg: IncomingMessage) -> None:
        raise UnityCommunicationException(f"The game sent a message on the {type(self).__name__}.")
