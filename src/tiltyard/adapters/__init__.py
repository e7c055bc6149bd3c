"""Turns any game that `--env` can name into a Gymnasium or PettingZoo environment."""

from typing import TYPE_CHECKING, Any

from tiltyard.core.errors import require

require("gymnasium", "gym", "tiltyard.adapters")

from tiltyard.adapters.gym import GymnasiumEnv, GymnasiumVectorEnv  # noqa: E402

if TYPE_CHECKING:
    from tiltyard.adapters.pettingzoo import PettingZooEnv

__all__ = ["GymnasiumEnv", "GymnasiumVectorEnv", "PettingZooEnv"]


def __getattr__(name: str) -> Any:
    """Imports `PettingZooEnv` on first use, so that the others work without PettingZoo."""
    if name != "PettingZooEnv":
        raise AttributeError(f"module 'tiltyard.adapters' has no attribute '{name}'")
    require("pettingzoo", "gym", name)
    from tiltyard.adapters.pettingzoo import PettingZooEnv

    return PettingZooEnv
