"""Tiltyard trains game agents.

The public interface is what this module and its `adapters`, `demos`, `game` and `side_channels`
export. All other modules are internal, and may change in any release.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tiltyard.core.errors import TiltyardError
from tiltyard.core.result import BehaviorResult, Summary, TrainResult
from tiltyard.core.version import __version__

if TYPE_CHECKING:
    from tiltyard.api.playing import Film, evaluate, film
    from tiltyard.api.policy import Policy, load
    from tiltyard.training.train import train

__all__ = [
    "BehaviorResult",
    "Film",
    "Policy",
    "Summary",
    "TiltyardError",
    "TrainResult",
    "__version__",
    "evaluate",
    "film",
    "load",
    "train",
]

_MODULES = {
    "Film": "api.playing",
    "Policy": "api.policy",
    "evaluate": "api.playing",
    "film": "api.playing",
    "load": "api.policy",
    "train": "training.train",
}

# Otherwise importing onnxruntime stores a device id and starts to report to its maker. This is set
# here so that it precedes every such import, a game's own too, and so that workers inherit it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    """These load on first use, so that importing the package stays cheap."""
    if name not in _MODULES:
        raise AttributeError(f"module 'tiltyard' has no attribute '{name}'")
    return getattr(import_module(f"tiltyard.{_MODULES[name]}"), name)
