"""The store that all algorithms fill, and its form for those that use each step once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.steps import Bools, Ints
from tiltyard.learn.agent_tracker import NO_ROW, Records, grown
from tiltyard.learn.buffers.table import Table

_CLOSED = np.iinfo(np.int64).max  # as the start of an open trajectory: there is none


class BaseBuffer:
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
        reward, terminated = steps.reward + steps.group_reward, records.ended & ~steps.interrupted
        if self._grouped:
            reward, terminated = reward + records.mates_reward, records.over
            self._write_members(records.members, rows)
        table = self.table
        for column, obs in zip(table.obs, steps.obs, strict=True):
            column[rows] = obs
        table.action[rows], table.log_prob[rows], table.memory[rows] = records.choices
        table.action_mask[rows], table.reward[rows], table.terminated[rows] = (
            steps.action_mask,
            reward,
            terminated,
        )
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
    """Finished trajectories, taken out for one update."""

    table: Table
    rows: Ints  # the decisions to learn from, oldest first; each has a next row
    place: Ints  # of each since the last multiple of the horizon, from 0


class RolloutBuffer(BaseBuffer):
    """Collects trajectories, which end with the episode, at each `horizon` of it, or at a cut."""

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
        # A trajectory that began at a cut lacks the sequences before that.
        starts = self._open[np.unique(slot[boundary])]
        first_places = self.table.age[starts[starts != _CLOSED]] % self._horizon
        self.ready -= int((first_places // self._length).sum()) * self._length
        self._open[slot[boundary]] = np.where(ended, _CLOSED, rows)[boundary]
        last_places = (age[boundary & (age > 0)] - 1) % self._horizon
        self.ready += int((last_places // self._length + 1).sum()) * self._length

    def unfinished_lengths(self) -> Ints:
        """The decisions with an outcome in each unfinished trajectory that has any."""
        playing = self._open != _CLOSED
        lengths = self.table.age[self._latest[playing]] - self.table.age[self._open[playing]]
        result: Ints = lengths[lengths > 0]
        return result

    def abandon(self, slots: Ints) -> None:
        """Their trajectories end at their latest observations, and are still learned from."""
        theirs = self._unfinished() & np.isin(self.table.slot[: self.size], slots)
        decisions = np.flatnonzero(theirs & (self.table.next[: self.size] != NO_ROW))
        self.ready += self._padded_count(decisions)
        self._open[slots] = _CLOSED

    def sequences(self, table: Table, decisions: Ints) -> Ints:
        """[length, sequence] of these decisions, which make up finished trajectories."""
        starts = self._sequence_starts(table, decisions)
        place = table.age[starts] % self._horizon
        room = np.minimum(self._horizon - place, self._length - place % self._length)
        return table.sequences(starts, self._length, room)

    def _sequence_starts(self, table: Table, decisions: Ints) -> Ints:
        follows = np.isin(decisions, table.next[decisions])
        on_time = table.age[decisions] % self._horizon % self._length == 0
        starts: Ints = decisions[on_time | ~follows]
        return starts

    def _padded_count(self, decisions: Ints) -> int:
        return len(self._sequence_starts(self.table, decisions)) * self._length

    def _uncount(self, decisions: Ints) -> None:
        self.ready -= self._padded_count(decisions)

    def pop_rollout(self, cut: bool = False) -> Rollout:
        """Hand over the finished trajectories, and keep the unfinished ones.

        With `cut` all are finished first, and new ones begin at the latest observations.
        """
        playing = self._open != _CLOSED
        if cut:
            self._open[playing] = self._latest[playing]
        unfinished, old = self._unfinished(), self.table.map(lambda column: column[: self.size])
        rows = np.flatnonzero(~unfinished & (old.next != NO_ROW))
        # The rows of their groupmates stay as well, to be looked at but not learned from again.
        kept = np.flatnonzero(unfinished | np.isin(old.serial, old.members[unfinished]))
        renumbered = self._keep(kept, len(self.table.next))
        self.table.next[: self.size][~unfinished[kept]] = NO_ROW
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
