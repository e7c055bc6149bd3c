"""The returns of a whole run, for judging whether it has learned and whether it still does."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tiltyard.core.steps import Bools

_BINS, _FIRST_STRIDE = 128, 16
_FIRST_EPISODES, _LATEST_EPISODES = 20, 200


@dataclass(frozen=True)
class CurveState:
    """What a checkpoint keeps of a `LearningCurve`."""

    start: int = 0
    stride: Annotated[int, Field(ge=1)] = _FIRST_STRIDE
    bins: Annotated[list[tuple[float, float, float]], Field(max_length=_BINS)] = field(
        default_factory=list
    )
    first: list[float] = field(default_factory=list)
    extremes: list[float] = field(default_factory=list)


class Sample(NamedTuple):
    """The returns of some episodes."""

    episodes: float
    mean: float
    error: float  # the standard error of the mean

    @classmethod
    def of_sums(cls, count: float, total: float, squares: float) -> "Sample":
        if count < 2:
            return cls(count, total, math.inf)
        mean = total / count
        return cls(count, mean, math.sqrt(max(squares / count - mean**2, 0) / (count - 1)))

    @classmethod
    def of(cls, returns: list[float]) -> "Sample":
        return cls.of_sums(len(returns), sum(returns), sum(x * x for x in returns))

    def less(self, other: "Sample") -> "Sample":
        """The difference of the two means."""
        episodes = min(self.episodes, other.episodes)
        return Sample(episodes, self.mean - other.mean, math.hypot(self.error, other.error))


class LearningCurve:
    """Sums of the returns by the step at which their episodes ended, in at most 128 bins.

    `is_untrained` says whether the first episodes show what an agent earns without any skill.
    """

    def __init__(self, state: CurveState, is_untrained: bool) -> None:
        self.start = state.start
        self._stride = state.stride
        self._sums = np.zeros((_BINS, 3))  # count, sum, and sum of squares
        self._sums[: len(state.bins)] = np.reshape(state.bins, (-1, 3))
        self._first = list(state.first)
        self._extremes = list(state.extremes)
        self._is_untrained = is_untrained
        self.latest = deque[float](maxlen=_LATEST_EPISODES)
        self.timeouts = deque[bool](maxlen=_LATEST_EPISODES)  # of the same episodes

    @property
    def state(self) -> CurveState:
        used = np.flatnonzero(self._sums[:, 0]).max(initial=-1) + 1
        bins = [(count, total, squares) for count, total, squares in self._sums[:used].tolist()]
        return CurveState(self.start, self._stride, bins, list(self._first), list(self._extremes))

    @property
    def lowest(self) -> float:
        return min(self._extremes, default=0.0)

    @property
    def highest(self) -> float:
        return max(self._extremes, default=0.0)

    @property
    def untrained(self) -> Sample:
        """The returns without skill. If those were never seen, the lowest return stands in."""
        return Sample.of(self._first) if len(self._first) > 1 else Sample(0, self.lowest, 0)

    def add(self, step: int, returns: NDArray[np.float64], timeouts: Bools) -> None:
        while step - self.start >= _BINS * self._stride:
            halved = self._sums.reshape(-1, 2, 3).sum(1)
            self._sums = np.vstack([halved, np.zeros_like(halved)])
            self._stride *= 2
        index = max(step - self.start, 0) // self._stride
        self._sums[index] += len(returns), returns.sum(), returns @ returns
        values = returns.tolist()
        if self._is_untrained:
            self._first += values[: _FIRST_EPISODES - len(self._first)]
        self._extremes = [min(values + self._extremes), max(values + self._extremes)]
        self.latest += values
        self.timeouts += timeouts.tolist()

    def restart(self, step: int) -> None:
        """The game has changed, so the returns so far no longer compare with those to come."""
        self.start = step
        self._stride = _FIRST_STRIDE
        self._sums[:] = 0
        self.latest.clear()
        self.timeouts.clear()

    def between(self, low: float, high: float, step: int) -> Sample:
        """The episodes that ended between these shares of the way from the start to `step`."""
        bins = (step - self.start) // self._stride + 1
        return Sample.of_sums(*self._sums[round(low * bins) : round(high * bins)].sum(0).tolist())
