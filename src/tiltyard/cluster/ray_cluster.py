"""Hiring workers on a Ray cluster and talking to them. Nothing here waits for the network."""

import logging
import pickle
import queue
import tempfile
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from tiltyard.cluster.messages import Answer, Ask, Failure, Fire, Hire, Lost, Node, Nodes, Put, Stow
from tiltyard.cluster.relay_process import RelayProcess
from tiltyard.core.errors import GameError
from tiltyard.envs.clock import TICK_S, Clock

log = logging.getLogger(__name__)

NO_ROOM = "`ray status` shows the free CPUs. Add nodes, or reserve less with --ray-cpus."
_PIECE_BYTES = 2**25
_JOINING_S, _LEAVING_S = 20, 25

Fetch = Callable[[int], bytes]


class Job(Protocol):
    def work(self, request: Any, objects: Mapping[int, bytes]) -> object: ...

    def close(self) -> None: ...


Plan = Callable[[Fetch, bool], Job]
"""Called on the node, with a way to fetch stowed pieces, and whether that node is this machine."""


class RayCluster:
    def __init__(self, address: str, patience: int) -> None:
        self.address, self.clock = address, Clock()
        self._patience = patience if address == "local" else min(patience, _JOINING_S)
        self.nodes: dict[str, Node] = {}  # that are alive and not shunned; empty until connected
        self._known: dict[str, Node] = {}
        self._founders: set[str] = set()  # there at the start, and yet to show that they work
        self._shunned: list[str] = []
        self._numbers = count()
        self._placed: dict[int, bool] = {}  # by worker
        self._scratch = tempfile.TemporaryDirectory(prefix="tiltyard-", ignore_cleanup_errors=True)
        self.scratch = Path(self._scratch.name)
        self._line = RelayProcess(address, self.scratch)

    def poll(self, timeout: float = TICK_S) -> Answer | Lost | Nodes | None:
        """The next event, if one comes in time. None come from workers that have been fired."""
        self.clock.tick()
        try:
            event: Answer | Lost | Nodes | Failure | None = self._line.events.get(timeout=timeout)
        except queue.Empty:
            if not self._known and self.clock.now > self._patience:
                raise self._unreachable(f"It has not let us join in {self._patience} s") from None
            return None
        if event is None or isinstance(event, Failure):
            self._line.events.put(event)
            if self._known:
                raise GameError(
                    f"The connection to the Ray cluster at {self.address} is lost, and all workers "
                    "with it. Its head, or Ray on this machine, has stopped."
                )
            raise self._unreachable(event.problem if event else self._line.last_words())
        if isinstance(event, Nodes):
            self._count(event.alive)
            return event
        if event.worker not in self._placed:
            return self.poll(0)
        self._placed[event.worker] = isinstance(event, Answer)
        return event

    def hire(self, plan: Plan, cpus: float, restarts: int) -> int:
        """Its first `Answer` has no reply, and comes when Ray has found room for it."""
        worker = next(self._numbers)
        self._placed[worker] = False
        self._line.send(Hire(worker, pickle.dumps(plan), cpus, restarts, tuple(self._shunned)))
        self.look_for(worker)
        return worker

    def look_for(self, worker: int) -> None:
        """The same once it has been lost."""
        self._line.send(Ask(worker, None, ()))

    def ask(self, worker: int, request: object, objects: Sequence[int] = ()) -> None:
        self._line.send(Ask(worker, pickle.dumps(request), tuple(objects)))

    def fire(self, worker: int, gently: bool = True) -> None:
        self._line.send(Fire(worker, self._placed.pop(worker) and gently))

    def put(self, data: bytes) -> int:
        """A parcel, which crosses the network once for each node."""
        self._line.send(Put(object_id := next(self._numbers), data))
        return object_id

    def drop(self, object_id: int) -> None:
        self._line.send(Put(object_id, None))

    def stow(self, file: Path) -> list[int]:
        """Its pieces."""
        pieces = []
        for start in range(0, file.stat().st_size, _PIECE_BYTES):
            pieces.append(next(self._numbers))
            self._line.send(Stow(pieces[-1], file, start, _PIECE_BYTES))
        return pieces

    def name(self, node: str) -> str:
        return f"node {self._known[node].name if node in self._known else node[:8]}"

    def trust(self, node: str) -> None:
        """A job has got under way there."""
        self._founders.discard(node)

    def shun(self, node: str, problem: str) -> None:
        """Go on without a node, unless it is the last, or the run was begun with it in vain."""
        problem = f"On {self.name(node)}: {problem}"
        if node in self._shunned:
            return
        self.nodes.pop(node, None)
        if node in self._founders or not any(each.cpus for each in self.nodes.values()):
            raise GameError(problem)
        self._shunned.append(node)
        log.warning(
            "%s\nThe others go on without that node, until Ray is restarted on it.", problem
        )

    def close(self) -> None:
        for worker in list(self._placed):
            self.fire(worker)
        with self._scratch:
            self._line.close(_LEAVING_S if self._known else 0)

    def _count(self, alive: dict[str, Node]) -> None:
        if self._known:
            for node in alive.keys() - self._known.keys():
                log.info("Node %s has joined, with %g CPUs.", *alive[node])
            for node in self.nodes.keys() - alive.keys():
                log.warning("Node %s has gone.", self.nodes[node].name)
        else:
            self._founders, cpus = set(alive), sum(node.cpus for node in alive.values())
            nodes = f"{len(alive)} node{'s' * (len(alive) > 1)}"
            log.info("Connected to Ray (%s): %s with %g CPUs.", self.address, nodes, cpus)
        self._known |= alive
        self.nodes = {node: each for node, each in alive.items() if node not in self._shunned}

    def _unreachable(self, problem: str) -> GameError:
        if self.address == "local":
            return GameError(f"Cannot start Ray on this machine. {problem.rstrip('.')}.")
        return GameError(
            f"Cannot reach a Ray cluster at {self.address}. {problem.rstrip('.')}.\n"
            "Start the head with `ray start --head`, and train on that machine, or on one that has "
            "joined it with `ray start --address`."
        )
