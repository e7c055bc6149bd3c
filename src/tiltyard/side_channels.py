"""Side channels, for `tiltyard.train(side_channels=[...])` and `Academy.add_side_channel`."""

from tiltyard.wire.channels import FloatProperties, SideChannel, TrainingAnalytics
from tiltyard.wire.framing import Reader, Writer

__all__ = ["FloatProperties", "Reader", "SideChannel", "TrainingAnalytics", "Writer"]
