"""The messages between a `RayCluster` and its relay: first the requests, then the events."""

from pathlib import Path
from typing import NamedTuple


class StartWorker(NamedTuple):
    """Create a Ray actor."""

    worker: int
    factory: bytes  # a pickled `JobFactory`
    cpus: float
    restarts: int  # -1 is no limit
    excluded: tuple[str, ...]  # nodes


class Request(NamedTuple):
    """Call a worker's job. Each request gets one `Response` or `WorkerLost`, in order."""

    worker: int
    request: bytes | None  # None asks only where it is, and waits until Ray has placed it
    objects: tuple[int, ...]  # Ray brings them to the node before the worker turns to the request


class StopWorker(NamedTuple):
    """Kill a Ray actor."""

    worker: int
    gracefully: bool  # it closes its job first


class PutObject(NamedTuple):
    """Put data into Ray's object store, or remove it."""

    object_id: int
    data: bytes | None  # None removes it


class UploadFile(NamedTuple):
    """Move a file into the object store, for the workers that start later to download."""

    file: Path


class Node(NamedTuple):
    """A machine of the cluster."""

    name: str
    cpus: float


class Nodes(NamedTuple):
    """The nodes that are alive, by id. This event comes first, and then after each change."""

    alive: dict[str, Node]


class Response(NamedTuple):
    """A worker has handled a `Request`."""

    worker: int
    node: str
    reply: bytes | None
    problem: str | None  # then the worker is of no more use


class WorkerLost(NamedTuple):
    """A worker has died before it could handle a `Request`."""

    worker: int
    for_good: bool  # or else Ray restarts it


class RelayEnded(NamedTuple):
    """The last event."""

    problem: str
