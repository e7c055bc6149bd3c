"""Tiltyard trains game agents.

The public interface is what this module and its `adapters`, `demos`, `game` and `side_channels`
export. All other modules are internal, and may change in any release.
"""

from typing import TYPE_CHECKING, Any

from tiltyard.core.errors import TiltyardError
from tiltyard.core.version import __version__
from tiltyard.run.result import BehaviorResult, TrainResult

if TYPE_CHECKING:
    from tiltyard.run.train import train

__all__ = ["BehaviorResult", "TiltyardError", "TrainResult", "__version__", "train"]


def __getattr__(name: str) -> Any:
    """`train` loads on first use, so that importing the package stays cheap."""
    if name != "train":
        raise AttributeError(f"module 'tiltyard' has no attribute '{name}'")
    from tiltyard.run.train import train

    return train
