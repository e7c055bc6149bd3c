"""The store that all algorithms fill, and its form for those that use each step once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.steps import Bools, Ints
from tiltyard.learn.roster import NO_ROW, Records, grown
from tiltyard.learn.table import Table

_CLOSED = np.iinfo(np.int64).max  # as the start of an open trajectory: there is none


class Experience:
    """Writes records into a table, and links each to its agent's row before."""

    def __init__(self, table: Table, grouped: bool = False) -> None:
        self.table, self._grouped = table, grouped
        self.size = 0  # rows in use
        self._latest: Ints = np.zeros(0, np.int64)  # by slot: its newest row

    def add(self, records: Records) -> None:
        raise NotImplementedError

    def abandon(self, slots: Ints) -> None:
        """These agents will not report again."""

    def discard(self, slots: Ints) -> None:
        """...and nothing more is to be learned from their episodes."""
        self.abandon(slots)
        for slot, latest in zip(slots, self._latest[slots], strict=True):
            if latest != NO_ROW:
                rows = np.flatnonzero(self.table.slot[: self.size] == slot)
                # Newest first, also across the seam of a ring.
                rows = np.roll(rows, -1 - np.searchsorted(rows, latest))[::-1]
                rows = rows[: self.table.age[latest] + 1]
                self._uncount(rows[self.table.next[rows] != NO_ROW])
                self.table.next[rows] = NO_ROW

    def _uncount(self, decisions: Ints) -> None:
        raise NotImplementedError

    def _write(self, records: Records, rows: Ints) -> None:
        steps, slot, previous = records.steps, records.slot, records.previous
        self._latest = _covering(self._latest, slot, NO_ROW)
        reward, died = steps.reward + steps.group_reward, records.ended & ~steps.interrupted
        if self._grouped:
            reward, died = reward + records.mates_reward, records.over
            self._write_members(records.members, rows)
        table = self.table
        for column, obs in zip(table.obs, steps.obs, strict=True):
            column[rows] = obs
        table.action[rows], table.log_prob[rows], table.memory[rows] = records.choices
        table.allowed[rows], table.reward[rows], table.died[rows] = steps.allowed, reward, died
        table.serial[rows], table.slot[rows], table.age[rows] = records.serial, slot, records.age
        table.next[rows] = NO_ROW

        before = np.where(previous == NO_ROW, self._latest[slot], rows[previous])
        follows = (records.age > 0) & (before != NO_ROW)
        table.next[before[follows]] = rows[follows]
        self._latest[slot] = rows  # of repeated indices the last one counts

    def _write_members(self, members: Ints, rows: Ints) -> None:
        width = max(members.shape[1], self.table.members.shape[1])
        if width > self.table.members.shape[1]:
            self.table = self.table._replace(members=_widened(self.table.members, width))
        self.table.members[rows] = _widened(members, width)

    def _keep(self, rows: Ints, capacity: int) -> Ints:
        """Move these rows to the start of a new table. Returns the new number of each old row."""
        renumbered = np.full(len(self.table.next) + 1, NO_ROW)  # the last maps NO_ROW to itself
        renumbered[rows] = np.arange(len(rows))

        def moved(column: NDArray[Any]) -> NDArray[Any]:
            result = grown(column[:0], capacity)
            column.take(rows, axis=0, out=result[: len(rows)], mode="wrap")  # with no copy between
            return result

        self.table, self.size = self.table.map(moved), len(rows)
        self.table.next[: self.size] = renumbered[self.table.next[: self.size]]
        self._latest = renumbered[self._latest]
        return renumbered


class Rollout(NamedTuple):
    """Whole trajectories, taken out for one update."""

    table: Table
    rows: Ints  # the decisions to learn from, oldest first; each has a next row
    place: Ints  # of each in its trajectory, from 0


class Rollouts(Experience):
    """Collects trajectories, which end with the episode or after `horizon` decisions."""

    def __init__(self, table: Table, horizon: int, length: int = 1, grouped: bool = False) -> None:
        super().__init__(table, grouped)
        self._horizon, self._length = horizon, length
        self.ready = 0  # decisions in finished trajectories, each padded to whole sequences
        self._open: Ints = np.zeros(0, np.int64)  # by slot: where its unfinished trajectory starts

    def add(self, records: Records) -> None:
        ended, slot, age = records.ended, records.slot, records.age
        rows = np.arange(self.size, self.size + len(slot))
        if rows[-1] >= len(self.table.next):
            self.table = self.table.map(lambda column: grown(column[: self.size], 2 * rows[-1] + 2))
        self._write(records, rows)
        self.size += len(rows)
        boundary = ended | (age % self._horizon == 0)
        self._open = _covering(self._open, slot, _CLOSED)
        self._open[slot[boundary]] = np.where(ended, _CLOSED, rows)[boundary]
        last_places = (age[boundary & (age > 0)] - 1) % self._horizon
        self.ready += int((last_places // self._length + 1).sum()) * self._length

    def abandon(self, slots: Ints) -> None:
        """Their unfinished trajectories are dropped."""
        dropped = self._unfinished() & np.isin(self.table.slot[: self.size], slots)
        self.table.next[: self.size][dropped] = NO_ROW
        self._open[slots] = _CLOSED

    def _uncount(self, decisions: Ints) -> None:
        firsts = self.table.age[decisions] % self._horizon % self._length == 0
        self.ready -= int(firsts.sum()) * self._length

    def take(self) -> Rollout:
        """Hand over the finished trajectories, and keep the unfinished ones."""
        unfinished, old = self._unfinished(), self.table.map(lambda column: column[: self.size])
        rows = np.flatnonzero(~unfinished & (old.next != NO_ROW))
        # The rows of their groupmates stay as well, to be looked at but not learned from again.
        kept = np.flatnonzero(unfinished | np.isin(old.serial, old.members[unfinished]))
        renumbered = self._keep(kept, len(self.table.next))
        self.table.next[: self.size][~unfinished[kept]] = NO_ROW
        playing = self._open != _CLOSED
        self._open[playing], self.ready = renumbered[self._open[playing]], 0
        return Rollout(old, rows, old.age[rows] % self._horizon)

    def _unfinished(self) -> Bools:
        result: Bools = np.arange(self.size) >= self._open[self.table.slot[: self.size]]
        return result


def _covering(by_slot: Ints, slots: Ints, fill: int) -> Ints:
    missing = slots.max() + 1 - len(by_slot)
    return np.append(by_slot, np.full(missing, fill)) if missing > 0 else by_slot


def _widened(members: Ints, width: int) -> Ints:
    return np.pad(members, [(0, 0), (0, width - members.shape[1])], constant_values=NO_ROW)
