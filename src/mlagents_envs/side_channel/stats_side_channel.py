"""What a game records with its `StatsRecorder`."""

from collections import defaultdict

from mlagents_envs.side_channel.side_channel import IncomingMessage, SideChannel
from tiltyard.core.steps import Aggregation
from tiltyard.wire import channels

StatsAggregationMethod = Aggregation
StatList = list[tuple[float, StatsAggregationMethod]]
EnvironmentStats = dict[str, StatList]


class StatsSideChannel(SideChannel):
    """Collects the game's statistics until they are fetched."""

    def __init__(self) -> None:
        super().__init__(channels.STATS)
        self.stats: EnvironmentStats = defaultdict(list)

    def on_message_received(self, msg: IncomingMessage) -> None:
        key = msg.read_string()
        self.stats[key].append((msg.read_float32(), StatsAggregationMethod(msg.read_int32())))

    def get_and_reset_stats(self) -> EnvironmentStats:
        stats, self.stats = self.stats, defaultdict(list)
        return stats
