"""Statistics writers that installed packages offer under the entry point of ML-Agents."""

import logging
from collections.abc import Iterable
from importlib.metadata import entry_points
from typing import Any

from mlagents.trainers.stats import StatsAggregationMethod, StatsPropertyType, StatsSummary
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.run import RunOptions
from tiltyard.core.steps import Aggregation
from tiltyard.metrics.stats import Period

log = logging.getLogger(__name__)


class Writers:
    """One that fails is dropped with a warning. It must not cost the run."""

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
        self._tell(
            "add_property",
            behavior,
            StatsPropertyType.HYPERPARAMETERS,
            settings.model_dump(mode="json"),
        )
        if settings.self_play:
            self._tell("add_property", behavior, StatsPropertyType.SELF_PLAY, True)

    def add(
        self, behavior: str, tag: str, values: Iterable[float], aggregation: Aggregation
    ) -> None:
        for value in values:
            self._tell("on_add_stat", behavior, tag, value, StatsAggregationMethod(aggregation))

    def write(self, behavior: str, period: Period, step: int) -> None:
        values = {
            tag: StatsSummary(t.values, StatsAggregationMethod(t.aggregation))
            for tag, t in period.items()
        }
        self._tell("write_stats", behavior, values, step)

    def _tell(self, method: str, *arguments: Any) -> None:
        for writer in list(self._writers):
            try:
                getattr(writer, method)(*arguments)
            except Exception as error:
                log.warning(
                    "Dropping the statistics writer %s, which raised %r.",
                    type(writer).__name__,
                    error,
                )
                self._writers.remove(writer)
