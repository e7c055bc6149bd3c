"""Turns any game into an environment for Gymnasium, PettingZoo or Stable-Baselines3."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tiltyard.core.errors import require

require("gymnasium", "gym", "tiltyard.adapters")

from tiltyard.adapters.gym import GymnasiumEnv, GymnasiumVectorEnv  # noqa: E402

if TYPE_CHECKING:
    from tiltyard.adapters.pettingzoo import PettingZooEnv
    from tiltyard.adapters.sb3 import SB3VecEnv as SB3VecEnv

__all__ = ["GymnasiumEnv", "GymnasiumVectorEnv", "PettingZooEnv"]  # which the extra `gym` covers

_OPTIONAL = {  # its module here, the library that it needs, and the extra with that library
    "PettingZooEnv": ("pettingzoo", "pettingzoo", "gym"),
    "SB3VecEnv": ("sb3", "stable_baselines3", "sb3"),
}


def __getattr__(name: str) -> Any:
    """Imports an adapter on first use, so that the others work without its library."""
    if name not in _OPTIONAL:
        raise AttributeError(f"module 'tiltyard.adapters' has no attribute '{name}'")
    module, library, extra = _OPTIONAL[name]
    require(library, extra, name)
    return getattr(import_module(f"{__name__}.{module}"), name)
