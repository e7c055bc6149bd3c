"""Starting workers on a Ray cluster and calling them. Nothing here waits for the network."""

import logging
import pickle
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from tiltyard.cluster import messages
from tiltyard.cluster.messages import Node, Nodes, RelayEnded, Response, WorkerLost
from tiltyard.cluster.relay_process import RelayProcess
from tiltyard.core.errors import GameError
from tiltyard.envs.clock import TICK_S, Clock

log = logging.getLogger(__name__)

NO_ROOM = "`ray status` shows the free CPUs. Add nodes, or reserve less with --ray-cpus."
_JOIN_S = 20
_LEAVE_S = 25

Download = Callable[[str], Iterable[bytes]]
"""Gives the pieces of an uploaded file, by the file's name."""


class Job(Protocol):
    """What a worker does: playing games, or running a trial of a sweep."""

    def work(self, request: Any, objects: Mapping[int, bytes]) -> object:
        """Handle one request, and return the reply."""

    def close(self) -> None: ...


JobFactory = Callable[[Download, bool], Job]
"""Called on the worker's node. The second argument says whether that is the trainer's machine."""


class RayCluster:
    """The trainer's view of a cluster. Requests return at once, and `poll` gives their results."""

    def __init__(self, address: str, timeout: int) -> None:
        self.address = address
        self.clock = Clock()
        self.nodes: dict[str, Node] = {}  # alive and not excluded; empty until connected
        self._timeout = timeout if address == "local" else min(timeout, _JOIN_S)
        self._known: dict[str, Node] = {}
        self._untested: set[str] = set()  # there at the start, and yet to show that they work
        self._excluded: list[str] = []
        self._ids = count()
        self._placed: dict[int, bool] = {}  # by worker
        self._scratch = tempfile.TemporaryDirectory(prefix="tiltyard-", ignore_cleanup_errors=True)
        self.scratch = Path(self._scratch.name)
        self._relay = RelayProcess(address, self.scratch)

    def poll(self, timeout: float = TICK_S) -> Response | WorkerLost | Nodes | None:
        """The next event, if one comes in time. None come from workers that have been stopped."""
        self.clock.tick()
        event: Response | WorkerLost | Nodes | RelayEnded | None = self._relay.receive(timeout)
        match event:
            case None if not self._known and self.clock.now > self._timeout:
                raise self._unreachable(f"It has not let us join in {self._timeout} s")
            case RelayEnded(problem):
                if not self._known:
                    raise self._unreachable(problem)
                raise GameError(
                    f"The connection to the Ray cluster at {self.address} is lost, and all workers "
                    "with it. Its head, or Ray on this machine, has stopped."
                )
            case Nodes(alive):
                self._update_nodes(alive)
            case Response(worker) | WorkerLost(worker):
                if worker not in self._placed:
                    return self.poll(0)
                self._placed[worker] = isinstance(event, Response)
        return event

    def start_worker(self, factory: JobFactory, cpus: float, restarts: int) -> int:
        """Returns the worker's id. It is located at once."""
        worker = next(self._ids)
        self._placed[worker] = False
        excluded = tuple(self._excluded)
        start = messages.StartWorker(worker, pickle.dumps(factory), cpus, restarts, excluded)
        self._relay.send(start)
        self.locate(worker)
        return worker

    def locate(self, worker: int) -> None:
        """Ask for a `Response` without a reply, which comes when Ray has placed the worker."""
        self._relay.send(messages.Request(worker, None, ()))

    def request(self, worker: int, request: object, objects: Sequence[int] = ()) -> None:
        """Call the worker's job with the request, and with the objects that have these ids."""
        self._relay.send(messages.Request(worker, pickle.dumps(request), tuple(objects)))

    def stop_worker(self, worker: int, gracefully: bool = True) -> None:
        """With `gracefully`, a worker that is running closes its job first."""
        self._relay.send(messages.StopWorker(worker, self._placed.pop(worker) and gracefully))

    def put(self, data: bytes) -> int:
        """Store an object, and return its id. It crosses the network once for each node."""
        object_id = next(self._ids)
        self._relay.send(messages.PutObject(object_id, data))
        return object_id

    def drop(self, object_id: int) -> None:
        """Remove an object from the store."""
        self._relay.send(messages.PutObject(object_id, None))

    def upload(self, file: Path) -> None:
        """Offer a file to the workers that start from now on. The file is then deleted."""
        self._relay.send(messages.UploadFile(file))

    def name(self, node: str) -> str:
        """What messages call the node with this id."""
        return f"node {self._known[node].name if node in self._known else node[:8]}"

    def mark_working(self, node: str) -> None:
        """Note that a job has made progress on this node."""
        self._untested.discard(node)

    def exclude(self, node: str, problem: str) -> None:
        """Go on without a node. Raises if it is the last, or has failed from the run's start."""
        problem = f"On {self.name(node)}: {problem}"
        if node in self._excluded:
            return
        self.nodes.pop(node, None)
        if node in self._untested or not any(each.cpus for each in self.nodes.values()):
            raise GameError(problem)
        self._excluded.append(node)
        log.warning(
            "%s\nThe others go on without that node, until Ray is restarted on it.", problem
        )

    def close(self) -> None:
        for worker in list(self._placed):
            self.stop_worker(worker)
        with self._scratch:
            self._relay.close(_LEAVE_S if self._known else 0)

    def _update_nodes(self, alive: dict[str, Node]) -> None:
        if self._known:
            for node in alive.keys() - self._known.keys():
                log.info("Node %s has joined, with %g CPUs.", *alive[node])
            for node in self.nodes.keys() - alive.keys():
                log.warning("Node %s has gone.", self.nodes[node].name)
        else:
            self._untested = set(alive)
            cpus = sum(node.cpus for node in alive.values())
            nodes = f"{len(alive)} nodes" if len(alive) > 1 else "1 node"
            log.info("Connected to Ray (%s): %s with %g CPUs.", self.address, nodes, cpus)
        self._known |= alive
        self.nodes = {node: each for node, each in alive.items() if node not in self._excluded}

    def _unreachable(self, problem: str) -> GameError:
        if self.address == "local":
            return GameError(f"Cannot start Ray on this machine. {problem.rstrip('.')}.")
        return GameError(
            f"Cannot reach a Ray cluster at {self.address}. {problem.rstrip('.')}.\n"
            "Start the head with `ray start --head`, and train on that machine, or on one that has "
            "joined it with `ray start --address`."
        )
