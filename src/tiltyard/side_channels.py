"""Side channels to pass to `tiltyard.train(side_channels=[...])`."""

from tiltyard.wire.channels import FloatProperties, SideChannel, TrainingAnalytics
from tiltyard.wire.framing import Reader, Writer

__all__ = ["FloatProperties", "Reader", "SideChannel", "TrainingAnalytics", "Writer"]
