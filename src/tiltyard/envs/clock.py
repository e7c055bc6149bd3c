"""The time that games are held to."""

import time

TICK_S, _LONGEST_TICK_S = 0.1, 0.5


class Clock:
    """It runs only while it is watched: a long update, or a machine asleep, is no game's fault."""

    def __init__(self) -> None:
        self.now, self._ticked_at = 0.0, time.monotonic()

    def tick(self) -> bool:
        """Whether `now` has moved, which it does at most every `TICK_S`."""
        if (passed := time.monotonic() - self._ticked_at) < TICK_S:
            return False
        self.now += min(passed, _LONGEST_TICK_S)
        self._ticked_at += passed
        return True
