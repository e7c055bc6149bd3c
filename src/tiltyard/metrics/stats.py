"""Statistics gathered over one summary period."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from tiltyard.core.steps import Aggregation

REWARD, GROUP_REWARD = "Environment/Cumulative Reward", "Environment/Group Cumulative Reward"
LENGTH, LESSON, ELO = "Environment/Episode Length", "Environment/Lesson Number", "Self-play/ELO"
EVALUATED, EVALUATED_LENGTH = "Evaluation/Mean Return", "Evaluation/Episode Length"


@dataclass(slots=True)
class Tally:
    """The values of one tag."""

    aggregation: Aggregation
    total: float = 0.0
    count: int = 0
    values: list[float] = field(default_factory=list)  # kept for histograms and plug-ins only

    def set_mean(self, mean: float) -> None:
        self.total = mean * self.count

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


class Trend:
    """The mean return over a run, for the live view: at most 128 points, evenly spaced."""

    def __init__(self) -> None:
        self.points: list[float] = []  # replaced, never changed: another thread reads it
        self.next_step = 0
        self._stride = 128
        self._last_step = 0  # of the last point

    @property
    def curve(self) -> dict[int, float]:
        """The points by step."""
        points, stride = self.points, self._stride
        first = self._last_step - stride * (len(points) - 1)
        return {max(first + stride * index, 0): value for index, value in enumerate(points)}

    def add(self, step: int, value: float | None) -> None:
        if value is not None:
            # Repeated over a stretch in which no episode ended, to keep the points even.
            count = 1 + (step - self.next_step) // self._stride if self.points else 1
            points = self.points + [value] * count
            while len(points) > 128:
                points, self._stride = points[::-2][::-1], 2 * self._stride
            self.points = points
            self._last_step = step
        self.next_step = step + self._stride
