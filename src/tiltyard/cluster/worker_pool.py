"""Keeping a run's games dealt out among workers, while nodes come and go."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from tiltyard.cluster.messages import Answer, Lost, Nodes
from tiltyard.cluster.ray_cluster import NO_ROOM, Plan, RayCluster
from tiltyard.config.run import EnvSettings
from tiltyard.core.errors import GameError
from tiltyard.core.games import Intermission

log = logging.getLogger(__name__)

AHEAD = 2  # requests that a worker holds: it plays the second while the first's reply travels
_LONG_WAIT_S = 15.0


@dataclass(eq=False)
class WorkerSlot:
    games: range
    worker: int
    earlier: int  # workers that these games have lost before this one
    placings: int = 0  # more than one if Ray has restarted it
    node: str | None = None  # None while Ray looks for room
    asked: int = 1  # and not yet answered
    heard_at: float = math.inf  # once it has started
    heard_as: int = 0  # the number of that event
    outbox: list[Any] = field(default_factory=list)


class Reply(NamedTuple):
    seat: WorkerSlot
    data: bytes | None  # None if it has only just taken its place


class WorkerPool:
    """One worker for each CPU, or for each game if there are fewer or `ray_cpus` is given."""

    def __init__(
        self,
        cluster: RayCluster,
        env: EnvSettings,
        plan: Callable[[range], Plan],
        on_loss: Callable[[WorkerSlot], None],
    ) -> None:
        self._cluster, self._env, self._plan, self._on_loss = cluster, env, plan, on_loss
        self._seats: dict[int, WorkerSlot] = {}  # by worker
        self._dealt = 0  # seats, at the last deal
        self._events = 0
        self._empty_since: float | None = None
        self._warn_at, self._has_played = math.inf, False

    @property
    def all(self) -> list[WorkerSlot]:
        return list(self._seats.values())

    def poll(self) -> Reply | None:
        """A seat that replies is to be asked again, until it holds `AHEAD` requests."""
        event = self._cluster.poll()
        reply = self._follow(event) if event else None
        self._watch(reply.seat if reply else None, idle=not event)
        return reply

    def _follow(self, event: Answer | Lost | Nodes) -> Reply | None:
        self._events += 1
        match event:
            case Nodes() if self._wanted > self._dealt:
                self._deal()
            case Answer(worker, node, _, str(problem)):
                self._cluster.shun(node, problem)
                if self._wanted < self._dealt:
                    self._deal()
                else:
                    self._dismiss(seat := self._seats[worker])
                    self._hire(seat.games, seat.earlier)
            case Answer(worker, node, data, _):
                seat = self._seats[worker]
                seat.asked -= 1
                if data is None:
                    seat.node, seat.placings = node, seat.placings + 1
                    log.info("%s: starting on %s.", _name(seat), self._cluster.name(node))
                if seat.node:
                    return Reply(seat, data)
                self._look_for(seat)
            case Lost(worker, for_good):
                self._lose(self._seats[worker], for_good)
        return None

    def hear(self, seat: WorkerSlot, playing: bool) -> None:
        """From its first reply on, a worker replies twice a second even if its games do not."""
        assert seat.node
        seat.heard_at, seat.heard_as = self._cluster.clock.now, self._events
        if playing:
            self._cluster.trust(seat.node)
            self._has_played = True

    @property
    def _wanted(self) -> int:
        if self._env.ray_cpus is not None:
            return self._env.num_envs
        cpus = sum(int(node.cpus) for node in self._cluster.nodes.values())
        return min(max(cpus, 1), self._env.num_envs)

    def _deal(self) -> None:
        if self._dealt:
            log.info("The games are started again, now with %d workers.", self._wanted)
        for seat in self.all:
            self._dismiss(seat)
        self._dealt = count = self._wanted
        for start, end in pairwise(self._env.num_envs * i // count for i in range(count + 1)):
            self._hire(range(start, end))
        self._empty_since, self._warn_at = None, self._cluster.clock.now + _LONG_WAIT_S

    def _hire(self, games: range, earlier: int = 0) -> None:
        cpus = 1 if self._env.ray_cpus is None else self._env.ray_cpus
        limit = self._env.max_lifetime_restarts
        worker = self._cluster.hire(
            self._plan(games), cpus, limit if limit < 0 else limit - earlier
        )
        self._seats[worker] = WorkerSlot(games, worker, earlier)

    def _dismiss(self, seat: WorkerSlot, gently: bool = True) -> None:
        self._cluster.fire(seat.worker, gently)
        self._on_loss(self._seats.pop(seat.worker))

    def _replace(self, seat: WorkerSlot, reason: str) -> None:
        """Where Ray does not: for a worker that is silent, or was stopped with its node."""
        self._dismiss(seat, gently=False)
        lost, limit = seat.earlier + max(seat.placings, 1), self._env.max_lifetime_restarts
        if 0 <= limit < lost:
            fate = f"It is not restarted, as --max-lifetime-restarts is {limit}"
        else:
            fate = "Restarting"
            self._hire(seat.games, lost)
        log.warning("%s: %s. %s.", _name(seat), reason, fate)

    def _lose(self, seat: WorkerSlot, for_good: bool) -> None:
        seat.asked -= 1
        where = f" on {self._cluster.name(seat.node)}" if seat.node else ""
        reason = f"the worker{where} is lost"
        if for_good:
            self._replace(seat, reason)
            return
        if seat.node:
            log.warning("%s: %s. Ray restarts it where there is room.", _name(seat), reason)
            self._on_loss(seat)
        seat.node, seat.heard_at = None, math.inf
        self._look_for(seat)

    def _look_for(self, seat: WorkerSlot) -> None:
        if not seat.asked:
            seat.asked = 1
            self._cluster.look_for(seat.worker)

    def _watch(self, replying: WorkerSlot | None, idle: bool) -> None:
        now, patience = self._cluster.clock.now, self._env.timeout_wait
        for seat in [each for each in self.all if now - each.heard_at > patience]:
            in_line = not idle and self._events - seat.heard_as <= AHEAD * len(self._seats)
            if seat.node and seat is not replying and not in_line:
                self._replace(
                    seat, f"no word from {self._cluster.name(seat.node)} for {patience} s"
                )
        if now > self._warn_at:
            self._warn_at = math.inf
            if waiting := sum(len(seat.games) for seat in self.all if not seat.node):
                log.warning(
                    "%d of %d games wait for room. %s", waiting, self._env.num_envs, NO_ROOM
                )
        if not self._dealt or any(seat.node for seat in self._seats.values()):
            self._empty_since = None
        elif not self._seats:
            raise GameError("All workers are lost. --resume goes on from here.")
        elif self._empty_since is None:
            self._empty_since = now
            if self._has_played:
                raise Intermission
        elif now - self._empty_since > patience and self._has_played:
            raise GameError(
                f"All workers are lost, and none has come back in {patience} s. --resume goes on "
                "from here; --timeout-wait allows longer."
            )
        elif now - self._empty_since > patience:
            raise GameError(f"No node has had room for a worker in {patience} s. {NO_ROOM}")


def _name(seat: WorkerSlot) -> str:
    first, last = seat.games[0], seat.games[-1]
    return f"Game {first}" if first == last else f"Games {first} to {last}"
