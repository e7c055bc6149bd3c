"""What agents saw and did, as one table of linked rows.

Each record from a game is one row. A row points to the same agent's next row, which holds the
outcome: the reward, the next observation, and whether it terminated. So agents may decide at any
pace, every observation is stored once, and a sequence is a chain of rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Bools, Demonstration, Floats, Ints, Observations
from tiltyard.learn.agent_tracker import NO_ROW


class Table(NamedTuple):
    """Columns whose first axis is the row."""

    obs: Observations
    action_mask: Bools
    action: Floats  # as `Distribution` has it; unused in a terminal row
    log_prob: Floats  # of the action, when it was taken
    memory: Floats  # the actor's, before the decision
    reward: Floats  # extrinsic, received on the way to this row
    novelty: Floats  # of the observation within its episode, while `auto` explores
    terminated: Bools  # there is no future to be credited with
    serial: Ints
    members: Ints  # with POCA: the serials of the group's rows at that moment, padded with NO_ROW
    slot: Ints
    age: Ints  # the row's place in its episode
    next: Ints  # the agent's next row, or NO_ROW

    @classmethod
    def empty(cls, spec: BehaviorSpec, rows: int, memory_size: int = 0) -> Self:
        return cls(
            obs=tuple(np.zeros((rows, *s.shape), s.dtype) for s in spec.observations),
            action_mask=np.zeros((rows, spec.actions.choices), bool),
            action=np.zeros((rows, spec.actions.columns), np.float32),
            log_prob=np.zeros((rows, spec.actions.columns), np.float32),
            memory=np.zeros((rows, memory_size), np.float32),
            reward=np.zeros(rows, np.float32),
            novelty=np.zeros(rows, np.float32),
            terminated=np.zeros(rows, bool),
            serial=np.zeros(rows, np.int64),
            members=np.zeros((rows, 0), np.int64),
            slot=np.zeros(rows, np.int64),
            age=np.zeros(rows, np.int64),
            next=np.zeros(rows, np.int64),
        )

    @classmethod
    def row_bytes(cls, spec: BehaviorSpec, memory_size: int) -> int:
        return sum(column.nbytes for column in cls.empty(spec, 1).columns) + 4 * memory_size

    @classmethod
    def of_demonstration(cls, spec: BehaviorSpec, demo: Demonstration) -> Self:
        """Its continuous actions are those that the game received."""
        index = np.arange(len(demo.last))
        first = np.roll(demo.last, 1)
        return cls.empty(spec, len(index))._replace(
            obs=demo.obs,
            action_mask=demo.action_mask,
            action=demo.action,
            reward=demo.reward,
            novelty=np.ones(len(index), np.float32),
            terminated=demo.terminated,
            age=index - np.maximum.accumulate(index * first),
            next=np.where(demo.last, NO_ROW, index + 1),
        )

    @property
    def columns(self) -> list[NDArray[Any]]:
        return [*self.obs, *self[1:]]

    def map(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        return type(self)(tuple(map(change, self.obs)), *map(change, self[1:]))

    def followed_by(self, other: Self) -> Self:
        links = np.where(other.next == NO_ROW, NO_ROW, other.next + len(self.next))
        pairs = zip(self.columns, other._replace(next=links).columns, strict=True)
        columns, sensors = list(map(np.concatenate, pairs)), len(self.obs)
        return type(self)(tuple(columns[:sensors]), *columns[sensors:])

    def observations(self, rows: Ints) -> Observations:
        return tuple(column.take(rows, axis=0) for column in self.obs)

    def sequences(self, starts: Ints, length: int, room: Ints | None = None) -> Ints:
        """[length, len(starts)]: the decisions from each start on, padded with NO_ROW.

        Each ends where the links do, or earlier if it has less `room`.
        """
        result, rows = np.full((length, len(starts)), NO_ROW), starts
        for t, step in enumerate(result):
            after = self.next[rows]
            going = (rows != NO_ROW) & (after != NO_ROW) & (room is None or t < room)
            step[going] = rows[going]
            rows = np.where(going, after, NO_ROW)
        return result
