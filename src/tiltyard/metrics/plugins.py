"""Statistics writers that installed packages offer under the entry point of ML-Agents.

Plug-ins import `StatsPropertyType` and `StatsSummary` from `mlagents.trainers.stats`.
"""

import logging
from collections.abc import Iterable
from enum import Enum
from importlib.metadata import entry_points
from typing import Any, NamedTuple

import numpy as np

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.run import RunOptions
from tiltyard.core.steps import Aggregation
from tiltyard.metrics.stats import Period

log = logging.getLogger(__name__)


class StatsPropertyType(Enum):
    """The kinds of fact about a behavior that a writer is told once."""

    HYPERPARAMETERS = "hyperparameters"
    SELF_PLAY = "selfplay"


class StatsSummary(NamedTuple):
    """One tag's values within a summary period."""

    full_dist: list[float]
    aggregation_method: Aggregation

    @staticmethod
    def empty() -> "StatsSummary":
        return StatsSummary([], Aggregation.AVERAGE)

    @property
    def aggregated_value(self) -> float:
        return self.sum if self.aggregation_method is Aggregation.SUM else self.mean

    @property
    def mean(self) -> float:
        return float(np.mean(self.full_dist))

    @property
    def std(self) -> float:
        return float(np.std(self.full_dist))

    @property
    def num(self) -> int:
        return len(self.full_dist)

    @property
    def sum(self) -> float:
        return float(np.sum(self.full_dist))


class PluginWriters:
    """The writers of all plug-ins. One that raises an error is dropped, and the run goes on."""

    def __init__(self, options: RunOptions) -> None:
        self._writers: list[Any] = []
        for entry in entry_points(group="mlagents.stats_writer"):
            try:
                self._writers += entry.load()(options)
                log.info("Using the statistics plug-in '%s'.", entry.name)
            except Exception as error:
                log.warning(
                    "Skipping the statistics plug-in '%s', which raised %r.", entry.name, error
                )
        if entry_points(group="mlagents.trainer_type"):
            log.warning("Plug-ins for mlagents.trainer_type are not supported, and are ignored.")

    def __bool__(self) -> bool:
        return bool(self._writers)

    def introduce(self, behavior: str, settings: BehaviorSettings) -> None:
        """Give the writers the settings of a new behavior."""
        values = settings.model_dump(mode="json")
        self._call("add_property", behavior, StatsPropertyType.HYPERPARAMETERS, values)
        if settings.self_play:
            self._call("add_property", behavior, StatsPropertyType.SELF_PLAY, True)

    def add(
        self, behavior: str, tag: str, values: Iterable[float], aggregation: Aggregation
    ) -> None:
        """Give the writers each new value of a statistic."""
        for value in values:
            self._call("on_add_stat", behavior, tag, value, aggregation)

    def write(self, behavior: str, period: Period, step: int) -> None:
        """Give the writers the statistics of a summary period."""
        values = {tag: StatsSummary(each.values, each.aggregation) for tag, each in period.items()}
        self._call("write_stats", behavior, values, step)

    def _call(self, method: str, *arguments: Any) -> None:
        for writer in list(self._writers):
            try:
                getattr(writer, method)(*arguments)
            except Exception as error:
                name = type(writer).__name__
                log.warning("Dropping the statistics writer %s, which raised %r.", name, error)
                self._writers.remove(writer)
