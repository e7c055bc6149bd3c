"""Noticing that a behavior or a team has left the scene."""

from collections.abc import Iterable

_LEAST_PATIENCE, _MOST_PATIENCE = 500, 5000  # exchanges with each game
_GAPS = 3  # times its longest absence so far, if that is more


class Presence:
    """Counts in exchanges and not by the clock, so that a seed repeats a run."""

    def __init__(self, games: int) -> None:
        self._games = games
        self._last_seen: dict[str, int] = {}  # by key
        self._longest_gap: dict[str, int] = {}
        self.exchanges = 0

    def see(self, keys: Iterable[str]) -> None:
        """Count one exchange with a game, in which these teams decided."""
        self.exchanges += 1
        for key in keys:
            gap = self.exchanges - self._last_seen.get(key, self.exchanges)
            if gap > self._longest_gap.get(key, 0):
                self._longest_gap[key] = gap
            self._last_seen[key] = self.exchanges

    def has_left(self, keys: Iterable[str]) -> bool:
        """Whether all of these teams have left the scene."""
        return all(map(self._has_left, keys))

    def _has_left(self, key: str) -> bool:
        """Wait as long as the run had lasted when the team was last seen, within limits."""
        last_seen = self._last_seen.setdefault(key, self.exchanges)
        patience = min(max(last_seen, _LEAST_PATIENCE * self._games), _MOST_PATIENCE * self._games)
        return self.exchanges - last_seen > max(patience, _GAPS * self._longest_gap.get(key, 0))
