"""The base of a statistics plug-in, and the types that it is given."""

from abc import ABC, abstractmethod
from typing import Any

from mlagents_envs.side_channel.stats_side_channel import StatsAggregationMethod
from tiltyard.metrics.plugins import StatsPropertyType, StatsSummary

__all__ = ["StatsAggregationMethod", "StatsPropertyType", "StatsSummary", "StatsWriter"]


class StatsWriter(ABC):
    """Receives the statistics of a run. A `category` is a behavior's name."""

    @abstractmethod
    def write_stats(self, category: str, values: dict[str, StatsSummary], step: int) -> None:
        """Called every `summary_freq` steps."""

    def on_add_stat(  # noqa: B027
        self,
        category: str,
        key: str,
        value: float,
        aggregation: StatsAggregationMethod = StatsAggregationMethod.AVERAGE,
    ) -> None:
        """Called with each value."""

    def add_property(self, category: str, property_type: StatsPropertyType, value: Any) -> None:  # noqa: B027
        """Called when a behavior appears."""
