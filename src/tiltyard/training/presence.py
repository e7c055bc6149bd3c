"""Noticing that a behavior or a team has left the scene."""

from collections.abc import Iterable

_PATIENCE = 5000  # exchanges of each game
_GAPS = 3  # times its longest absence so far, if that is more


class Presence:
    """Counts in exchanges and not by the clock, so that a seed repeats a run."""

    def __init__(self, games: int) -> None:
        self._patience = _PATIENCE * games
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
        absence = self.exchanges - self._last_seen.setdefault(key, self.exchanges)
        return absence > max(self._patience, _GAPS * self._longest_gap.get(key, 0))
