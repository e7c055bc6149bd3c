"""The buffer of algorithms that learn from each step in one update only."""

from typing import NamedTuple

import numpy as np

from tiltyard.core.steps import Bools, Ints
from tiltyard.learn.agent_tracker import NO_ROW, Records, grown
from tiltyard.learn.buffers.base import BaseBuffer, covering
from tiltyard.learn.buffers.table import Table

_CLOSED = np.iinfo(np.int64).max  # as the start of an open trajectory: there is none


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
        self._open = covering(self._open, slot, _CLOSED)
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
