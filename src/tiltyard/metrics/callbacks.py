"""The user's functions that `tiltyard.train` calls with each summary."""

from collections import deque
from collections.abc import Callable, Iterable

import numpy as np

from tiltyard.core.errors import ConfigError
from tiltyard.core.result import Summary

Callback = Callable[[Summary], object]


class Callbacks:
    """Summaries wait until the loop is between two steps, so that an error cuts nothing short."""

    def __init__(self, given: Callback | Iterable[Callback] = ()) -> None:
        self._functions = list(given) if isinstance(given, Iterable) else [given]
        if not all(map(callable, self._functions)):
            raise ConfigError(f"`callbacks` takes functions of one argument, not {given!r:.80}.")
        self._waiting = deque[Summary]()

    def add(self, summary: Summary) -> None:
        self._waiting.append(summary)

    def call(self) -> bool:
        """Give each function the waiting summaries. Returns whether the run should go on."""
        goes_on = True
        while self._waiting:
            summary = self._waiting.popleft()
            for function in self._functions:
                answer = function(summary)
                goes_on &= answer is not False and answer is not np.False_
        return goes_on
