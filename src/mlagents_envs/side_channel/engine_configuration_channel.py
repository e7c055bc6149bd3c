"""The window, the quality and the speed of the game."""

from enum import IntEnum
from typing import NamedTuple

from mlagents_envs.exception import UnitySideChannelException
from mlagents_envs.side_channel.side_channel import _OutgoingChannel
from tiltyard.wire import channels


class EngineConfig(NamedTuple):
    """The settings of the Unity engine. One that is None stays as it is."""

    width: int | None
    height: int | None
    quality_level: int | None
    time_scale: float | None
    target_frame_rate: int | None
    capture_frame_rate: int | None = None  # from 0.16

    @staticmethod
    def default_config() -> "EngineConfig":
        return EngineConfig(80, 80, 1, 20.0, -1, 60)


class EngineConfigurationChannel(_OutgoingChannel):
    """Sends engine settings to the game."""

    class ConfigurationType(IntEnum):
        """The number that begins each message."""

        SCREEN_RESOLUTION = 0
        QUALITY_LEVEL = 1
        TIME_SCALE = 2
        TARGET_FRAME_RATE = 3
        CAPTURE_FRAME_RATE = 4

    def __init__(self) -> None:
        super().__init__(channels.ENGINE)

    def set_configuration_parameters(
        self,
        width: int | None = None,
        height: int | None = None,
        quality_level: int | None = None,
        time_scale: float | None = None,
        target_frame_rate: int | None = None,
        capture_frame_rate: int | None = None,
    ) -> None:
        """Send the settings that are not None."""
        self.set_configuration(
            EngineConfig(
                width, height, quality_level, time_scale, target_frame_rate, capture_frame_rate
            )
        )

    def set_configuration(self, config: EngineConfig) -> None:
        if (config.width is None) != (config.height is None):
            raise UnitySideChannelException("Give both width and height, or neither.")
        for payload in channels.engine_messages(config):
            self._send(payload)
