"""How far `auto` looks ahead with discrete actions: 1 / (1 - gamma) decisions."""

import numpy as np

from tiltyard.core.steps import Floats, Ints

_HORIZON_UPDATES = 9000  # gradient steps, over which the discount rises
_LEAST_GAMMA = 0.8  # that it rises from
_EPISODE_SHARE, _SHORTEST_HORIZON = 0.7, 8  # and in decisions


def rising_gammas(gammas: Floats, first_horizon: float, updates: int, progress: float) -> Floats:
    """A short horizon is learned sooner, so it grows to that of `gammas`, as in BBF.

    It is whole by the middle of a run at the latest.
    """
    risen = min(max(updates / _HORIZON_UPDATES, 2 * progress), 1)
    lowered = 1 - (1 - gammas) / first_horizon ** (1 - risen)
    return gammas if risen == 1 else np.minimum(gammas, np.maximum(lowered, _LEAST_GAMMA))


def episode_gamma(ages: Ints) -> np.float32:
    """A horizon of most of an episode, from the places of some random decisions in theirs.

    A near win then counts for more than a distant one, which is mostly luck. In a game of very few
    decisions, such as a hand of poker, that would only distort the stakes, so it grows again.
    """
    horizon = _EPISODE_SHARE * 2 * (ages.mean() + 1)
    return np.float32(1 - 1 / max(horizon, _SHORTEST_HORIZON**2 / horizon))
