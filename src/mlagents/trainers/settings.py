"""What a plug-in's function is given. Its attributes are the keys of the configuration."""

from tiltyard.config.run import RunOptions

__all__ = ["RunOptions"]
