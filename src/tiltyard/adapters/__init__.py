"""Any game that `--env` can name, for libraries that take Gymnasium or PettingZoo environments."""

from typing import TYPE_CHECKING, Any

from tiltyard.core.errors import require

require("gymnasium", "gym", "tiltyard.adapters")

from tiltyard.adapters.gym import GymnasiumEnv, GymnasiumVectorEnv  # noqa: E402

if TYPE_CHECKING:
    from tiltyard.adapters.pettingzoo import PettingZooEnv

__all__ = ["GymnasiumEnv", "GymnasiumVectorEnv", "PettingZooEnv"]


def __getattr__(name: str) -> Any:
    if name != "PettingZooEnv":
        raise AttributeError(f"module 'tiltyard.adapters' has no attribute '{name}'")
    require("pettingzoo", "gym", name)
    from tiltyard.adapters.pettingzoo import PettingZooEnv

    return PettingZooEnv
