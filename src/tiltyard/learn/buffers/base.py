"""What the rollout buffer and the replay buffer have in common."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.steps import Ints
from tiltyard.learn.agent_tracker import NO_ROW, Records, grown
from tiltyard.learn.buffers.table import Table


class BaseBuffer:
    """Writes records into a table, and links each to its agent's row before."""

    def __init__(self, table: Table, grouped: bool = False) -> None:
        self.table = table
        self._grouped = grouped
        self.size = 0  # rows in use
        self._latest: Ints = np.zeros(0, np.int64)  # by slot: its newest row

    def add(self, records: Records) -> None:
        raise NotImplementedError

    def use_device(self, device: Any) -> None:
        """Updates will run on this JAX device."""

    def abandon(self, slots: Ints) -> None:
        """These agents will not report again."""

    def discard(self, slots: Ints) -> None:
        """As `abandon`, and nothing more is learned from their current episodes."""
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
        """These decisions are being discarded."""
        raise NotImplementedError

    def _write(self, records: Records, rows: Ints) -> Ints:
        """Returns the same agent's row before each of `rows`, or NO_ROW."""
        steps, slot, previous = records.steps, records.slot, records.previous
        self._latest = covering(self._latest, slot, NO_ROW)
        reward = steps.reward + steps.group_reward
        terminated = records.ended & ~steps.interrupted
        if self._grouped:
            reward += records.mates_reward
            terminated = records.group_terminated
            self._write_members(records.members, rows)
        table = self.table
        for column, obs in zip(table.obs, steps.obs, strict=True):
            column[rows] = obs
        table.action[rows], table.log_prob[rows], table.memory[rows] = records.choices
        table.action_mask[rows] = steps.action_mask
        table.reward[rows] = reward
        table.terminated[rows] = terminated
        table.serial[rows] = records.serial
        table.slot[rows] = slot
        table.age[rows] = records.age
        table.next[rows] = NO_ROW

        before = np.where(previous == NO_ROW, self._latest[slot], rows[previous])
        follows = (records.age > 0) & (before != NO_ROW)
        table.next[before[follows]] = rows[follows]
        self._latest[slot] = rows  # of repeated indices the last one counts
        return np.where(follows, before, NO_ROW)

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


def covering(by_slot: Ints, slots: Ints, fill: int) -> Ints:
    """`by_slot`, made long enough for these slots."""
    missing = slots.max() + 1 - len(by_slot)
    return np.append(by_slot, np.full(missing, fill)) if missing > 0 else by_slot


def _widened(members: Ints, width: int) -> Ints:
    return np.pad(members, [(0, 0), (0, width - members.shape[1])], constant_values=NO_ROW)
