"""What agents saw and did, in one table of linked rows.

Each record from a game is one row, appended as it arrives. A row points to the same agent's next
row, which holds the outcome: the reward, the next observation, and whether the agent died. So
agents may decide at any pace, and every observation is stored once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Bools, Floats, Ints, Observations
from tiltyard.learn.roster import NO_ROW, Records, grown

_CLOSED = np.iinfo(np.int64).max  # as the start of an open trajectory: there is none


class Table(NamedTuple):
    obs: Observations
    allowed: Bools
    action: Floats  # as `Distribution` has it; unused in a terminal row
    log_prob: Floats  # of the action, when it was taken
    reward: Floats  # earned on the way to this row
    group_reward: Floats
    group: Ints
    died: Bools  # the episode ended here, and not for lack of time
    slot: Ints
    age: Ints  # the row's place in its episode
    next: Ints  # the agent's next row, or NO_ROW

    @classmethod
    def empty(cls, spec: BehaviorSpec, rows: int) -> Self:
        actions = (rows, spec.actions.continuous + len(spec.actions.branches))
        return cls(
            obs=tuple(np.zeros((rows, *s.shape), s.dtype) for s in spec.observations),
            allowed=np.zeros((rows, spec.actions.choices), bool),
            action=np.zeros(actions, np.float32),
            log_prob=np.zeros(actions, np.float32),
            reward=np.zeros(rows, np.float32),
            group_reward=np.zeros(rows, np.float32),
            group=np.zeros(rows, np.int32),
            died=np.zeros(rows, bool),
            slot=np.zeros(rows, np.int64),
            age=np.zeros(rows, np.int64),
            next=np.zeros(rows, np.int64),
        )

    def map(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        return type(self)(tuple(map(change, self.obs)), *map(change, self[1:]))


class Rollout(NamedTuple):
    """Whole trajectories, taken out for one update."""

    table: Table
    rows: Ints  # the decisions to learn from, oldest first; each has a next row
    place: Ints  # of each in its trajectory, from 0


class Experience:
    """Collects trajectories, which end with the episode or after `horizon` decisions."""

    def __init__(self, spec: BehaviorSpec, horizon: int) -> None:
        self._horizon = horizon
        self.table = Table.empty(spec, 1024)
        self.size = 0  # rows in use
        self.ready = 0  # decisions in finished trajectories
        self._latest = np.zeros(0, np.int64)  # by slot: its newest row
        self._open = np.zeros(0, np.int64)  # by slot: the first row of its unfinished trajectory

    def add(self, records: Records) -> None:
        steps, ended, action, log_prob, slot, age, previous, _ = records
        start, end = self.size, self.size + len(slot)
        self._make_room(end, int(slot.max()) + 1)
        table, span, rows = self.table, slice(start, end), np.arange(start, end)
        for column, obs in zip(table.obs, steps.obs, strict=True):
            column[span] = obs
        table.allowed[span], table.action[span] = steps.allowed, action
        table.log_prob[span], table.reward[span] = log_prob, steps.reward
        table.group[span], table.group_reward[span] = steps.group, steps.group_reward
        table.died[span] = ended & ~steps.interrupted
        table.slot[span], table.age[span], table.next[span] = slot, age, NO_ROW
        self.size = end

        follows = age > 0
        before = np.where(previous == NO_ROW, self._latest[slot], start + previous)
        table.next[before[follows]] = rows[follows]
        self._latest[slot] = rows  # of repeated indices the last one counts, here and below
        boundary = ended | (age % self._horizon == 0)
        self._open[slot[boundary]] = np.where(ended, _CLOSED, rows)[boundary]
        self.ready += int(((age[boundary & follows] - 1) % self._horizon + 1).sum())

    def abandon(self, slots: Ints) -> None:
        """Drop the unfinished trajectories of agents that will not report again."""
        dropped = self._unfinished() & np.isin(self.table.slot[: self.size], slots)
        self.table.next[: self.size][dropped] = NO_ROW
        self._open[slots] = _CLOSED

    def take(self) -> Rollout:
        """Hand over the finished trajectories, and keep the unfinished ones."""
        capacity, unfinished = len(self.table.next), self._unfinished()
        old = self.table.map(lambda column: column[: self.size])
        rows = np.flatnonzero(~unfinished & (old.next != NO_ROW))

        kept = np.flatnonzero(unfinished)
        renumbered = np.append(np.cumsum(unfinished) - 1, NO_ROW)  # so NO_ROW maps to itself
        self.table = old.map(lambda column: grown(column[kept], capacity))
        self.table.next[: len(kept)] = renumbered[old.next[kept]]
        playing = self._open != _CLOSED
        self._open[playing] = renumbered[self._open[playing]]
        self._latest[playing] = renumbered[self._latest[playing]]
        self.size, self.ready = len(kept), 0
        return Rollout(old, rows, old.age[rows] % self._horizon)

    def _unfinished(self) -> Bools:
        result: Bools = np.arange(self.size) >= self._open[self.table.slot[: self.size]]
        return result

    def _make_room(self, rows: int, slots: int) -> None:
        if rows > len(self.table.next):
            self.table = self.table.map(lambda column: grown(column[: self.size], 2 * rows))
        if (missing := slots - len(self._open)) > 0:
            self._latest = np.append(self._latest, np.full(missing, NO_ROW))
            self._open = np.append(self._open, np.full(missing, _CLOSED))
