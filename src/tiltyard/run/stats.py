"""Statistics gathered over one summary period."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiltyard.core.steps import Aggregation

REWARD, GROUP_REWARD = "Environment/Cumulative Reward", "Environment/Group Cumulative Reward"
LENGTH, LESSON, ELO = "Environment/Episode Length", "Environment/Lesson Number", "Self-play/ELO"
EVALUATED, EVALUATED_LENGTH = "Evaluation/Mean Return", "Evaluation/Episode Length"

_ENOUGH = 20  # episodes for a score, so that a few lucky ones make no best model


@dataclass(slots=True)
class Tally:
    aggregation: Aggregation
    total: float = 0.0
    count: int = 0
    values: list[float] = field(default_factory=list)  # kept for histograms and plug-ins only

    @property
    def value(self) -> float:
        return self.total if self.aggregation is Aggregation.SUM else self.total / self.count


class Period(dict[str, Tally]):
    """Tallies by tag. A `listener` is told of all values, and then they are all kept."""

    def __init__(
        self, listener: Callable[[str, list[float], Aggregation], None] | None = None
    ) -> None:
        self._listener = listener

    def add(
        self, tag: str, values: ArrayLike, aggregation: Aggregation = Aggregation.AVERAGE
    ) -> None:
        array = np.asarray(values, np.float64)
        if tag not in self or aggregation is Aggregation.MOST_RECENT:
            self[tag] = Tally(aggregation)
        tally = self[tag]
        tally.total += float(array.sum())
        tally.count += array.size
        if aggregation is Aggregation.HISTOGRAM or self._listener:
            tally.values += array.ravel().tolist()
        if self._listener:
            self._listener(tag, array.ravel().tolist(), aggregation)


class RecentReward:
    """The mean return of the latest episodes: at most 100, and none older than `span` steps.

    Without the age limit, a few long good episodes would be outweighed by many short early ones.
    """

    def __init__(self, span: int) -> None:
        self._span = span
        self._episodes: deque[tuple[int, float]] = deque(maxlen=100)
        self.history: list[float] = []  # of the mean, evenly over the run, at most 128 points
        self._stride, self._next_point = 128, 0
        self.count = 0

    def add(self, step: int, returns: NDArray[np.float64]) -> None:
        self._episodes.extend((step, value) for value in returns[-100:].tolist())
        self.count += len(returns)
        if step >= self._next_point and (mean := self.mean) is not None:
            # Repeated over a stretch in which no episode ended, to keep the points even.
            points = 1 + (step - self._next_point) // self._stride if self.history else 1
            history = self.history + [mean] * points
            while len(history) > 128:
                history, self._stride = history[1::2], 2 * self._stride
            self.history, self._next_point = history, step + self._stride

    @property
    def mean(self) -> float | None:
        episodes = self._episodes.copy()  # the live view reads from another thread
        recent = [value for step, value in episodes if step > episodes[-1][0] - self._span]
        return sum(recent) / len(recent) if recent else None

    def smoothed(self, skipped: int) -> float | None:
        """The same without the first `skipped` episodes, and with older ones if it has few."""
        if self.count - skipped < _ENOUGH:
            return None
        episodes = list(self._episodes)[skipped - self.count :]
        young = sum(step > episodes[-1][0] - self._span for step, _ in episodes)
        return fmean(value for _, value in episodes[-max(young, _ENOUGH) :])
