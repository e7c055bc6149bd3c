"""Keeping a run's games distributed among Ray workers, while nodes come and go."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from tiltyard.cluster.messages import Nodes, Response, WorkerLost
from tiltyard.cluster.ray_cluster import NO_ROOM, JobFactory, RayCluster
from tiltyard.config.run import EnvSettings
from tiltyard.core.errors import GameError
from tiltyard.core.games import Intermission

log = logging.getLogger(__name__)

AHEAD = 2  # requests that a worker holds: it plays the second while the first's reply travels
_LONG_WAIT_S = 15.0


@dataclass(eq=False)
class WorkerSlot:
    """Some of the run's games, and the worker that plays them now."""

    games: range
    worker: int
    earlier_losses: int  # workers that these games have lost before this one
    starts: int = 0  # more than one if Ray has restarted it
    node: str | None = None  # None while Ray looks for room
    pending: int = 1  # requests that it has not answered yet
    replied_at: float = math.inf  # when it last replied, once it has started
    replied_event: int = 0  # the number of that reply among the pool's events


class Reply(NamedTuple):
    """What `WorkerPool.poll` has received from one worker."""

    slot: WorkerSlot
    data: bytes | None  # None if Ray has only just placed the worker


class WorkerPool:
    """Starts workers, and replaces those that are lost or silent.

    There is one for each CPU, or one for each game if there are fewer games or `ray_cpus` is given.
    `factory` gives the job for a range of games. `on_loss` is told when the episodes of a slot are
    lost.
    """

    def __init__(
        self,
        cluster: RayCluster,
        env: EnvSettings,
        factory: Callable[[range], JobFactory],
        on_loss: Callable[[WorkerSlot], None],
    ) -> None:
        self._cluster = cluster
        self._env = env
        self._factory = factory
        self._on_loss = on_loss
        self._slots: dict[int, WorkerSlot] = {}  # by worker
        self._size = 0  # slots, when the games were last distributed
        self._events = 0
        self._empty_since: float | None = None
        self._warn_at = math.inf
        self._has_played = False

    @property
    def slots(self) -> list[WorkerSlot]:
        return list(self._slots.values())

    def poll(self) -> Reply | None:
        """Handle the next event. A slot that replies needs new requests, up to `AHEAD`."""
        event = self._cluster.poll()
        reply = self._handle(event) if event else None
        self._check_timeouts(reply.slot if reply else None, idle=not event)
        return reply

    def _handle(self, event: Response | WorkerLost | Nodes) -> Reply | None:
        self._events += 1
        match event:
            case Nodes() if self._wanted > self._size:
                self._distribute_games()
            case Response(worker, node, _, str(problem)):
                self._cluster.exclude(node, problem)
                if self._wanted < self._size:
                    self._distribute_games()
                else:
                    slot = self._slots[worker]
                    self._stop_worker(slot)
                    self._start_worker(slot.games, slot.earlier_losses)
            case Response(worker, node, data, _):
                slot = self._slots[worker]
                slot.pending -= 1
                if data is None:
                    slot.node = node
                    slot.starts += 1
                    log.info("%s: starting on %s.", _name(slot), self._cluster.name(node))
                if slot.node:
                    return Reply(slot, data)
                self._locate(slot)
            case WorkerLost(worker, for_good):
                self._handle_loss(self._slots[worker], for_good)
        return None

    def note_reply(self, slot: WorkerSlot, playing: bool) -> None:
        """Restart the slot's timeout. A worker replies twice a second even if its games do not."""
        assert slot.node
        slot.replied_at = self._cluster.clock.now
        slot.replied_event = self._events
        if playing:
            self._cluster.mark_working(slot.node)
            self._has_played = True

    @property
    def _wanted(self) -> int:
        if self._env.ray_cpus is not None:
            return self._env.num_envs
        cpus = sum(int(node.cpus) for node in self._cluster.nodes.values())
        return min(max(cpus, 1), self._env.num_envs)

    def _distribute_games(self) -> None:
        if self._size:
            log.info("The games are started again, now with %d workers.", self._wanted)
        for slot in self.slots:
            self._stop_worker(slot)
        self._size = count = self._wanted
        for start, end in pairwise(self._env.num_envs * i // count for i in range(count + 1)):
            self._start_worker(range(start, end))
        self._empty_since = None
        self._warn_at = self._cluster.clock.now + _LONG_WAIT_S

    def _start_worker(self, games: range, earlier_losses: int = 0) -> None:
        cpus = 1 if self._env.ray_cpus is None else self._env.ray_cpus
        limit = self._env.max_lifetime_restarts
        restarts = limit if limit < 0 else limit - earlier_losses
        worker = self._cluster.start_worker(self._factory(games), cpus, restarts)
        self._slots[worker] = WorkerSlot(games, worker, earlier_losses)

    def _stop_worker(self, slot: WorkerSlot, gracefully: bool = True) -> None:
        self._cluster.stop_worker(slot.worker, gracefully)
        self._on_loss(self._slots.pop(slot.worker))

    def _replace(self, slot: WorkerSlot, reason: str) -> None:
        """Restart a worker that Ray does not: it is silent, or was stopped with its node."""
        self._stop_worker(slot, gracefully=False)
        lost = slot.earlier_losses + max(slot.starts, 1)
        limit = self._env.max_lifetime_restarts
        if 0 <= limit < lost:
            outcome = f"It is not restarted, as --max-lifetime-restarts is {limit}"
        else:
            outcome = "Restarting"
            self._start_worker(slot.games, lost)
        log.warning("%s: %s. %s.", _name(slot), reason, outcome)

    def _handle_loss(self, slot: WorkerSlot, for_good: bool) -> None:
        slot.pending -= 1
        where = f" on {self._cluster.name(slot.node)}" if slot.node else ""
        reason = f"the worker{where} is lost"
        if for_good:
            self._replace(slot, reason)
            return
        if slot.node:
            log.warning("%s: %s. Ray restarts it where there is room.", _name(slot), reason)
            self._on_loss(slot)
        slot.node = None
        slot.replied_at = math.inf
        self._locate(slot)

    def _locate(self, slot: WorkerSlot) -> None:
        if not slot.pending:
            slot.pending = 1
            self._cluster.locate(slot.worker)

    def _check_timeouts(self, replying: WorkerSlot | None, idle: bool) -> None:
        now = self._cluster.clock.now
        timeout = self._env.timeout_wait
        for slot in [each for each in self.slots if now - each.replied_at > timeout]:
            # Its reply may be among the events that have arrived but are not yet polled.
            events_since = self._events - slot.replied_event
            may_be_queued = not idle and events_since <= AHEAD * len(self._slots)
            if slot.node and slot is not replying and not may_be_queued:
                self._replace(slot, f"no word from {self._cluster.name(slot.node)} for {timeout} s")
        if now > self._warn_at:
            self._warn_at = math.inf
            if waiting := sum(len(slot.games) for slot in self.slots if not slot.node):
                log.warning(
                    "%d of %d games wait for room. %s", waiting, self._env.num_envs, NO_ROOM
                )
        if not self._size or any(slot.node for slot in self._slots.values()):
            self._empty_since = None
        elif not self._slots:
            raise GameError("All workers are lost. --resume goes on from here.")
        elif self._empty_since is None:
            self._empty_since = now
            if self._has_played:
                raise Intermission
        elif now - self._empty_since > timeout and self._has_played:
            raise GameError(
                f"All workers are lost, and none has come back in {timeout} s. --resume goes on "
                "from here; --timeout-wait allows longer."
            )
        elif now - self._empty_since > timeout:
            raise GameError(f"No node has had room for a worker in {timeout} s. {NO_ROOM}")


def _name(slot: WorkerSlot) -> str:
    first, last = slot.games[0], slot.games[-1]
    return f"Game {first}" if first == last else f"Games {first} to {last}"
