"""Routes frames between a game and a script's channels."""

from collections.abc import Iterable
from uuid import UUID

from mlagents_envs.exception import UnityEnvironmentException, _translated
from mlagents_envs.logging_util import get_logger
from mlagents_envs.side_channel.side_channel import IncomingMessage, SideChannel
from tiltyard.wire.framing import frame_queued, frames

logger = get_logger(__name__)


class SideChannelManager:
    """Holds the channels of one environment, by their id."""

    def __init__(self, side_channels: Iterable[SideChannel] | None = None) -> None:
        self._side_channels_dict: dict[UUID, SideChannel] = {}
        self._unknown: set[UUID] = set()
        for channel in side_channels or ():
            if channel.channel_id in self._side_channels_dict:
                raise UnityEnvironmentException(
                    f"Two side channels have the id {channel.channel_id}."
                )
            self._side_channels_dict[channel.channel_id] = channel

    def process_side_channel_message(self, data: bytes) -> None:
        with _translated(0):
            received = list(frames(bytes(data)))
        for channel_id, payload in received:
            if channel := self._side_channels_dict.get(channel_id):
                channel.on_message_received(IncomingMessage(payload))
            elif channel_id not in self._unknown:
                self._unknown.add(channel_id)
                logger.warning(
                    "Ignoring the game's messages on unknown side channel %s.", channel_id
                )

    def generate_side_channel_messages(self) -> bytearray:
        channels = self._side_channels_dict.items()
        return bytearray().join(frame_queued(key, each.message_queue) for key, each in channels)
