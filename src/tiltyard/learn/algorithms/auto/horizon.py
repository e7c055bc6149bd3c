"""How far `auto` looks ahead with discrete actions: 1 / (1 - gamma) decisions."""

import numpy as np

from tiltyard.core.steps import Floats

_HORIZON_UPDATES = 9000  # gradient steps, over which the discount rises
_LEAST_GAMMA = 0.8  # that it rises from


def rising_gammas(gammas: Floats, first_horizon: float, updates: int, progress: float) -> Floats:
    """A short horizon is learned sooner, so it grows to that of `gammas`, as in BBF.

    It is whole by the middle of a run at the latest.
    """
    risen = min(max(updates / _HORIZON_UPDATES, 2 * progress), 1)
    lowered = 1 - (1 - gammas) / first_horizon ** (1 - risen)
    return gammas if risen == 1 else np.minimum(gammas, np.maximum(lowered, _LEAST_GAMMA))
