"""A bonus for states that are new within the episode. It leads until there are some successes.

The bonus has values of its own, so it leaves nothing behind in those of the rewards when it fades.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from tiltyard.core import blas
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Floats
from tiltyard.learn.agent_tracker import Records
from tiltyard.learn.algorithms.auto.successes import ENOUGH

GAMMA = 0.95
_HALF_LIFE = 6.0  # successes
_DIMENSIONS = 16  # of the projection in which observations are compared
_WINDOW = 512  # how many of an episode's states are remembered
_NEW = 1 / 3  # a state is wholly new at this share of the last step's length from all others
_ROUNDING = 1e-9


class EpisodicMemory:
    """The states that each agent has seen in its episode, as in NGU (Badia et al., 2020)."""

    def __init__(self, spec: BehaviorSpec) -> None:
        rng = np.random.default_rng(0)
        self._projections = [
            rng.standard_normal((sensor.size, _DIMENSIONS)) / (255 if sensor.as_bytes else 1)
            for sensor in spec.observations
        ]
        self._points: dict[int, NDArray[np.float64]] = {}  # by slot: a ring, indexed by age

    def visit(self, records: Records) -> Floats:
        """Remember these states, and return how new each is: from 0 to 1."""
        count = len(records.slot)
        points = np.zeros((count, _DIMENSIONS))
        with blas.one_thread():
            for column, projection in zip(records.steps.obs, self._projections, strict=True):
                points += column.reshape(count, -1) @ projection
        novelty = np.ones(count, np.float32)
        for row, (slot, age) in enumerate(zip(records.slot, records.age, strict=True)):
            if slot not in self._points:
                self._points[slot] = np.zeros((_WINDOW, _DIMENSIONS))
            seen, point = self._points[slot], points[row]
            if age:
                squares = ((seen[:age] - point) ** 2).sum(1)
                step = squares[(age - 1) % _WINDOW] + _ROUNDING**2 * (point @ point + 1)
                novelty[row] = min(np.sqrt(squares.min() / step) / _NEW, 1)
            seen[age % _WINDOW] = point
        return novelty


def weight(successes: Array, progress: float) -> Array:
    """From 1 to 0. It also falls with the run's progress, in case no success ever comes."""
    return 0.5 ** (successes / _HALF_LIFE) * (successes < ENOUGH) * jnp.maximum(1 - progress, 0)


def target(bonus: Array, next_value: Array, discount: Array, failed: Array) -> Array:
    """A value is the mean of the bonuses to come, less 1. A failure leaves none to come."""
    return (1 - discount) * bonus + discount * jnp.where(failed, 0, next_value + 1) - 1
