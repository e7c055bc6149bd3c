"""The replay buffer: a ring, for algorithms that learn from each step many times."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import psutil

from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Floats, Ints
from tiltyard.learn.agent_tracker import NO_ROW, Records
from tiltyard.learn.buffers.base import BaseBuffer
from tiltyard.learn.buffers.mirror import Mirror, mirror_of
from tiltyard.learn.buffers.snapshot import BufferSnapshot
from tiltyard.learn.buffers.survivors import Survivors
from tiltyard.learn.buffers.table import Table

_TRIES = 32
FADE = 2000  # new rows, over which those from before a change of the game give way


class Favoured(NamedTuple):
    """Rows that make up this share of a sample, however few they are."""

    rows: Ints
    share: float


class ReplayBuffer(BaseBuffer):
    """New rows overwrite the oldest. Links lead only to newer rows, so none crosses the seam."""

    def __init__(self, spec: BehaviorSpec, capacity: int, memory_size: int = 0) -> None:
        row_bytes = Table.row_bytes(spec, memory_size)
        free = psutil.virtual_memory().available
        if capacity * row_bytes > free:
            remedy = f"Lower buffer_size to {free // 2 // row_bytes:,} or less"
            if memory_size:
                remedy += f", or lower memory_size ({memory_size})"
            raise ConfigError(
                f"its replay buffer needs {capacity * row_bytes / 1e9:,.1f} GB, for {capacity:,} "
                f"steps of {row_bytes:,} bytes, and {free / 1e9:,.1f} GB of memory are free. "
                f"{remedy}"
            )
        super().__init__(Table.empty(spec, capacity, memory_size))
        self._head = 0  # where the next row goes
        self._written = 0  # rows, whether still here or not
        self.decisions = 0  # whose outcome has been stored, whether still here or not
        self._playing, self.agents = 0, 1  # now, and the most at once
        self.fresh: int | None = None  # rows since the game changed, while older ones are here
        self._snapshots: list[BufferSnapshot] = []
        self._mirror: Mirror | None = None
        self.survivors: Survivors | None = None  # if a group's future counts for its dead

    @classmethod
    def of(cls, spec: BehaviorSpec, table: Table) -> Self:
        """To draw from these rows, which are not copied."""
        replay = cls(spec, 1, table.memory.shape[1])
        replay.table, replay.size = table, len(table.next)
        return replay

    @property
    def filled(self) -> Table:
        """A view of the rows that have been written."""
        return self.table.map(lambda column: column[: self.size])

    def newest(self, count: int) -> Ints:
        """The rows that were written last, up to this many."""
        return (self._head - 1 - np.arange(min(count, self.size))) % len(self.table.next)

    def use_device(self, device: Any) -> None:
        self._mirror = mirror_of(self.table, device)

    def fade_out(self) -> None:
        """The game has changed. What is here is drawn ever less, and then dropped."""
        self.fresh = 0

    def add(self, records: Records, novelty: Floats | float = 0.0) -> None:
        count = len(records.slot)
        # However small buffer_size is, a decision must stay until its outcome comes.
        least = 2 * max(count, int(records.slot.max()) + 1)
        if least > len(self.table.next):
            self._keep(self._oldest_first(), least)
            self._head = self.size
        capacity = len(self.table.next)
        rows = (self._head + np.arange(count)) % capacity
        self._latest[(self._latest - self._head) % capacity < count] = NO_ROW
        self._snapshots = [snapshot for snapshot in self._snapshots if not snapshot.released]
        for snapshot in self._snapshots:
            snapshot.preserve(self.table, rows)
        previous = self._write(records, rows)
        self.table.novelty[rows] = novelty
        if self._mirror:
            self._mirror.mark_stale(rows)
        self._head = (self._head + count) % capacity
        self.size = min(self.size + count, capacity)
        self._written += count
        if self.survivors:
            newest = int(records.serial[-1])
            self.survivors.link(self.table, records, previous, partial(self._row_of, newest))
        self.decisions += int((records.age > 0).sum())
        self._playing += int((records.age == 0).sum() - records.ended.sum())
        self.agents = max(self.agents, self._playing)
        if self.fresh is not None:
            self.fresh += count
            if self.fresh >= max(FADE, 2 * self.agents):
                self._keep_newest(self.fresh)

    def start_over(self, keep: int) -> None:
        """Drop all but this many rows, and count as if there had never been any others."""
        self._keep_newest(keep)
        self.decisions = int((self.filled.next != NO_ROW).sum())

    def _keep_newest(self, rows: int) -> None:
        capacity = len(self.table.next)
        self._keep(self._oldest_first()[-rows:], capacity)
        self._head, self.fresh = self.size % capacity, None

    def abandon(self, slots: Ints) -> None:
        self._playing -= len(slots)

    def _uncount(self, decisions: Ints) -> None:
        self.decisions -= len(decisions)

    def sample(
        self, rng: np.random.Generator, count: int, length: int
    ) -> tuple[Table, Ints] | None:
        """A copy of `count` sequences with their outcomes, and their rows in it: [length, count].

        Episodes are cut every `length` steps, so each step is drawn equally often. None if next
        to no row starts a sequence.
        """
        table, starts = self.table, self._starts(rng, count, length)
        if starts is None:
            return None
        decisions = table.sequences(starts, length)
        present = decisions != NO_ROW
        chain = np.vstack([decisions[:1], np.where(present, table.next[decisions], NO_ROW)])
        rows = np.where(present, np.arange(present.size).reshape(present.shape), NO_ROW)
        links = np.append(np.where(present, rows + count, NO_ROW), np.full(count, NO_ROW))
        return self._copy(chain.ravel(), links), rows

    def sample_n_step(
        self,
        rng: np.random.Generator,
        count: int,
        time: int,
        length: int,
        favoured: Favoured | None = None,
    ) -> Table | None:
        """A copy of [time, count] rows, flattened, in which links lead down the columns.

        A column begins where `sample` would begin a sequence of `length`, and follows that agent.
        If the episode ends, another sequence takes up the room.
        """
        table, starts = self.table, self._starts(rng, count, length, favoured)
        if starts is None:
            return None
        chain, links = np.empty((time, count), np.int64), np.full((time, count), NO_ROW)
        chain[0] = starts
        for t in range(1, time):
            chain[t] = table.next[chain[t - 1]]
            ended = chain[t] == NO_ROW
            links[t - 1, ~ended] = t * count + np.flatnonzero(~ended)
            chain[t, ended] = rng.choice(starts, ended.sum())
        return self._copy(chain.ravel(), links.ravel())

    def snapshot(self) -> BufferSnapshot:
        """The buffer as it is now, for another thread to save."""
        counters = {
            "oldest": self._head % max(self.size, 1),
            "decisions": self.decisions,
            "agents": self.agents,
            "written": self._written,
        }
        if self.fresh is not None:
            counters["fresh"] = self.fresh
        self._snapshots.append(BufferSnapshot(self.table, self.size, counters))
        return self._snapshots[-1]

    def load(self, table: Table, counters: Mapping[str, int]) -> None:
        """Into an empty ring. If it is smaller than the one saved, it takes the newest rows."""
        capacity = len(self.table.next)
        self.table = table
        self.size = len(table.next)
        self._written = counters["written"]
        self._head = counters["oldest"] % max(self.size, 1)
        if self.size != capacity:
            self._keep(self._oldest_first()[-capacity:], capacity)
            self._head = self.size % capacity
        linked = int((self.table.next[: self.size] != NO_ROW).sum())
        self.decisions = counters.get("decisions", linked)
        self.agents, self.fresh = counters.get("agents", 1), counters.get("fresh")

    def _copy(self, rows: Ints, links: Ints) -> Table:
        table, mirror = self.table, self._mirror
        obs = mirror.observations(table, rows) if mirror else table.observations(rows)
        rest = table._replace(obs=()).map(lambda column: column.take(rows, axis=0))
        return rest._replace(obs=obs, next=links)

    def _starts(
        self, rng: np.random.Generator, count: int, length: int, favoured: Favoured | None = None
    ) -> Ints | None:
        table, starts = self.table, np.zeros(0, np.int64)
        for _ in range(_TRIES):
            drawn = rng.integers(self.size, size=2 * count * length)
            if favoured:
                replaced = rng.random(len(drawn)) < favoured.share
                drawn[replaced] = rng.choice(favoured.rows, replaced.sum())
            if self.fresh:
                recent = rng.choice(self.newest(self.fresh), len(drawn))
                drawn = np.where(rng.random(len(drawn)) < self.fresh / FADE, recent, drawn)
            fit = (table.age[drawn] % length == 0) & (table.next[drawn] != NO_ROW)
            starts = np.append(starts, drawn[fit])
            if len(starts) >= count:
                return starts[:count]
        return None

    def _row_of(self, newest_serial: int, serial: int) -> int:
        age = newest_serial - serial
        return (self._head - 1 - age) % len(self.table.next) if age < self.size else NO_ROW

    def _oldest_first(self) -> Ints:
        return np.roll(np.arange(self.size), -self._head)
