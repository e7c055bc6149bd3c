"""Waiting for more pipes or sockets than Windows takes in one call."""

import select
import selectors
import sys
import time
from collections.abc import Callable, Sequence
from multiprocessing import connection
from typing import Any, TypeVar

_PIPES_AT_ONCE = 60  # Windows takes 63 handles before Python 3.13
_SOCKETS_AT_ONCE = 500  # its `select` takes 512
_PAUSE_S = 0.001

Item = TypeVar("Item")
Ready = TypeVar("Ready")
Events = list[tuple[selectors.SelectorKey, int]]


def ready_pipes(pipes: Sequence[Any], timeout: float) -> list[Any]:
    """The pipes that can be read, as soon as there is one. It is empty after `timeout` seconds."""
    return _wait_in_batches(connection.wait, pipes, _PIPES_AT_ONCE, timeout)


class BatchedSelector(selectors.SelectSelector):
    """A selector on `select`, for any number of sockets. It needs a timeout."""

    def select(self, timeout: float | None = None) -> Events:
        assert timeout is not None
        keys = list(self.get_map().values())
        return _wait_in_batches(_select, keys, _SOCKETS_AT_ONCE, timeout)


Selector = BatchedSelector if sys.platform == "win32" else selectors.DefaultSelector


def _select(keys: Sequence[selectors.SelectorKey], timeout: float) -> Events:
    readers = {key.fd: key for key in keys if key.events & selectors.EVENT_READ}
    writers = {key.fd: key for key in keys if key.events & selectors.EVENT_WRITE}
    readable, writable, _ = select.select(readers, writers, [], timeout)
    events = [(readers[fd], selectors.EVENT_READ) for fd in readable]
    return events + [(writers[fd], selectors.EVENT_WRITE) for fd in writable]


def _wait_in_batches(
    wait: Callable[[Sequence[Item], float], list[Ready]],
    items: Sequence[Item],
    size: int,
    timeout: float,
) -> list[Ready]:
    """Several batches are polled in turn, because blocking on one would keep the others waiting."""
    batches = [items[start : start + size] for start in range(0, len(items), size)]
    if len(batches) == 1:
        return wait(items, timeout)
    deadline = time.monotonic() + timeout
    while True:
        ready = [each for batch in batches for each in wait(batch, 0)]
        if ready or time.monotonic() >= deadline:
            return ready
        time.sleep(_PAUSE_S)
