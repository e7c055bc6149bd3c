"""Ctrl-C as a request to stop, so that it never lands in the middle of an update or a save."""

import signal
import threading
from types import FrameType
from typing import Any, Self

_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)
]


class Interrupts:
    """The first signal sets `stop`. A second breaks out of a game that hangs, unless `shielded`."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.shielded = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._handle) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _handle(self, _number: int, _frame: FrameType | None) -> None:
        if self.stop.is_set() and not self.shielded:
            self.shielded = True
            raise KeyboardInterrupt
        self.stop.set()
