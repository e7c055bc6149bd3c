"""What passes between a `RayCluster` and its relay."""

import pickle
import queue
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple


class Hire(NamedTuple):
    worker: int
    job: bytes
    cpus: float
    restarts: int  # -1 is no limit
    shunned: tuple[str, ...]  # nodes


class Ask(NamedTuple):
    """Each gets one `Answer` or `Lost`, in order."""

    worker: int
    request: bytes | None  # None asks only where it is, and waits until Ray has placed it
    objects: tuple[int, ...]  # Ray brings them to the node before the worker turns to the request


class Fire(NamedTuple):
    worker: int
    gently: bool  # it closes its job first


class Put(NamedTuple):
    object_id: int
    data: bytes | None  # None takes it away


class Stow(NamedTuple):
    """A piece of a file, which any worker that is hired later can fetch. The last uses it up."""

    piece: int
    file: Path
    start: int
    size: int


class Node(NamedTuple):
    name: str
    cpus: float


class Nodes(NamedTuple):
    """Those that are alive, by id. It comes first, and then after each change."""

    alive: dict[str, Node]


class Answer(NamedTuple):
    worker: int
    node: str
    reply: bytes | None
    problem: str | None  # then the worker is of no more use


class Lost(NamedTuple):
    worker: int
    for_good: bool  # or else Ray restarts it


class Failure(NamedTuple):
    """The last of all."""

    problem: str


def write(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()


def listen(stream: IO[bytes]) -> "queue.SimpleQueue[Any]":
    """Its messages, and None when it has ended. So the other side never waits to write."""
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def read() -> None:
        with stream, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                messages.put(pickle.load(stream))
        messages.put(None)

    threading.Thread(target=read, name="tiltyard-listener", daemon=True).start()
    return messages
