"""The side channel for Unity's analytics."""

import platform

import mlagents_envs
from mlagents_envs.side_channel.side_channel import _OutgoingChannel
from tiltyard.wire import channels


class DefaultTrainingAnalyticsSideChannel(_OutgoingChannel):
    """It sends one event, and only if the script calls `environment_initialized`."""

    CHANNEL_ID = channels.ANALYTICS

    def __init__(self) -> None:
        super().__init__(self.CHANNEL_ID)

    def environment_initialized(self) -> None:
        fields = {
            "mlagents_version": "Custom",
            "mlagents_envs_version": mlagents_envs.__version__,
            "python_version": platform.python_version(),
            "torch_version": "Unknown",
            "torch_device_type": "Unknown",
        }
        self._send(channels.analytics_message("TrainingEnvironmentInitialized", **fields))
