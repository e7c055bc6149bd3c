"""The clock for the timeouts of games and workers."""

import time

TICK_S = 0.1
_LONGEST_TICK_S = 0.5


class Clock:
    """Counts seconds only while it is ticked, so a long update does not make a game time out."""

    def __init__(self) -> None:
        self.now = 0.0
        self._ticked_at = time.monotonic()

    def tick(self) -> bool:
        """Advance `now`, at most once in `TICK_S`. Returns whether it has advanced."""
        passed = time.monotonic() - self._ticked_at
        if passed < TICK_S:
            return False
        self.now += min(passed, _LONGEST_TICK_S)
        self._ticked_at += passed
        return True
