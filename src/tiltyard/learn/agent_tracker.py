"""Follows agents through their episodes, however they come and go."""

from collections.abc import Iterable
from itertools import filterfalse, zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Bools, Floats, Ints, Source, Steps
from tiltyard.learn.groups import Groups, GroupView

NO_ROW = -1


class Choices(NamedTuple):
    """What learning needs to know of n decisions."""

    action: Floats  # [n, continuous + branches] as sampled
    log_prob: Floats  # [n, continuous + branches]
    memory: Floats  # [n, memory size] before the decision


class Records(NamedTuple):
    """Decisions and terminal records in order of arrival. An agent may have many rows."""

    steps: Steps
    ended: Bools  # a terminal record, whose choices mean nothing
    choices: Choices
    serial: Ints  # counts all records of the behavior
    slot: Ints
    age: Ints  # the row's place in its episode, from 0
    previous: Ints  # the same agent's row before, or NO_ROW if that is not among these
    score: NDArray[np.float64]  # the agent's own return, up to its last record among these
    group_score: NDArray[np.float64]  # ...and its group's while it took part
    # As in `GroupView`. If groups are not followed, everyone is alone and `members` has no columns.
    members: Ints  # [n, most members] padded with NO_ROW
    group_terminated: Bools
    mates_reward: Floats


class AgentTracker:
    """Gives each agent a slot for the length of an episode. A slot indexes plain arrays.

    Slots are reused, so memory follows the agents alive at once, not the ids ever seen. Records
    only wait as they arrive, and `flush` works through many steps at once, because with a
    dozen agents a NumPy call costs more than its arithmetic.
    """

    def __init__(self, actions: ActionSpec, memory_size: int = 0, groups: bool = False) -> None:
        self._widths = actions.columns, actions.columns, memory_size
        self._groups = Groups() if groups else None
        self._slots: dict[Source, dict[int, int]] = {}
        self._free: list[int] = []
        self._age = np.zeros(0, np.int64)  # by slot: of its latest flushed record
        self._scores = np.zeros((0, 2), np.float64)  # its own and its group's
        self._pending: list[tuple[Steps, bool, Choices]] = []
        self._pending_slots: list[int] = []
        self._group_views: list[GroupView] = []
        self.flushed = 0  # records so far
        self.steps = 0  # decisions so far whose outcome has arrived: the steps

    @property
    def backlog(self) -> int:
        return len(self._pending_slots)

    def follow_groups(self) -> None:
        """From now on. It costs time for each record. Flush first."""
        self._groups = self._groups or Groups()

    @property
    def follows_groups(self) -> bool:
        return bool(self._groups)

    def add(
        self, source: Source, terminals: Steps | None, decided: tuple[Steps, Choices] | None
    ) -> None:
        """All that one report holds for one team."""
        if self._groups:
            serial, decisions = self.flushed + self.backlog, decided[0] if decided else None
            self._group_views += self._groups.add(source, serial, terminals, decisions)
        if terminals:
            agents = terminals.agent.tolist()
            self._assign_slots(source, agents)
            for agent in agents:
                self._slots[source].pop(agent, None)
            nothing = Choices(*(np.zeros((len(agents), w), np.float32) for w in self._widths))
            self._pending.append((terminals, True, nothing))
        if decided:
            self._assign_slots(source, decided[0].agent.tolist())
            self._pending.append((decided[0], False, decided[1]))

    def flush(self) -> Records:
        """The records added since the last call, of which there must be some."""
        parts, flags, choices = zip(*self._pending, strict=True)
        slot, group_views = np.array(self._pending_slots), self._group_views
        self._pending, self._pending_slots, self._group_views = [], [], []
        steps, ended = Steps.join(parts), np.repeat(flags, [len(part.agent) for part in parts])

        # Sorted by slot, each agent's records lie side by side and in order.
        order, index = stable_argsort(slot), np.arange(len(slot))
        first = np.diff(slot[order], prepend=-1) != 0
        age, previous = np.empty_like(slot), np.empty_like(slot)
        age[order] = self._age[slot[order]] + 1 + index - np.maximum.accumulate(index * first)
        previous[order] = np.where(first, NO_ROW, np.roll(order, 1))
        self._age[slot] = age  # of repeated indices the last one counts
        # A group reward at the first decision was earned by the others, in their episodes.
        group_reward = steps.group_reward * ((age > 0) | ended)
        for score, reward in zip(self._scores.T, (steps.reward, group_reward), strict=True):
            score += np.bincount(slot, reward, len(score))
        self._free += dict.fromkeys(slot[ended].tolist())
        self.flushed += len(slot)
        return Records(
            steps,
            ended,
            Choices(*map(np.concatenate, zip(*choices, strict=True))),
            self.flushed - len(slot) + index,
            slot,
            age,
            previous,
            self._scores[slot, 0],
            self._scores[slot, 1],
            *(_as_columns(group_views) if group_views else _alone(ended & ~steps.interrupted)),
        )

    def clear(self, game: int) -> Ints:
        """Forget all episodes in one game, and return the slots that they had. Flush first."""
        sources = [source for source in self._slots if source[0] == game]
        slots = [slot for source in sources for slot in self._slots.pop(source).values()]
        self._free += slots
        if self._groups:
            self._groups.clear(game)
        return np.array(slots, np.int64)

    def drop(self, source: Source, agents: Iterable[int]) -> Ints:
        """Forget the episodes of some agents, whether or not they are in an episode."""
        known = self._slots.get(source, {})
        playing = [agent for agent in agents if agent in known]
        slots = [known.pop(agent) for agent in playing]
        self._free += slots
        if self._groups:
            self._groups.drop(source, playing)
        return np.array(slots, np.int64)

    def _assign_slots(self, source: Source, agents: list[int]) -> None:
        known = self._slots.setdefault(source, {})
        try:
            self._pending_slots += list(map(known.__getitem__, agents))
        except KeyError:
            new = dict.fromkeys(filterfalse(known.__contains__, agents))
            known.update(zip(new, self._allocate(len(new)), strict=True))
            self._pending_slots += map(known.__getitem__, agents)
            self.steps -= len(new)
        self.steps += len(agents)

    def _allocate(self, count: int) -> list[int]:
        if count > len(self._free):
            size = len(self._age)
            self._age, self._scores = (
                grown(a, 2 * size + count) for a in (self._age, self._scores)
            )
            self._free += range(size, len(self._age))
        slots = self._free[-count:]
        del self._free[-count:]
        self._age[slots], self._scores[slots] = -1, 0
        return slots


def _as_columns(group_views: list[GroupView]) -> tuple[Ints, Bools, Floats]:
    members, terminated, mates_reward = zip(*group_views, strict=True)
    padded = np.array(list(zip_longest(*members, fillvalue=NO_ROW))).T
    return padded, np.array(terminated), np.array(mates_reward, np.float32)


def _alone(terminated: Bools) -> tuple[Ints, Bools, Floats]:
    return (
        np.zeros((len(terminated), 0), np.int64),
        terminated,
        np.zeros(len(terminated), np.float32),
    )


def stable_argsort(values: Ints) -> Ints:
    """A stable `argsort` of counts. In 16 bits NumPy does it in linear time."""
    small = values.max(initial=0) < 2**16
    return np.argsort(values.astype(np.uint16) if small else values, kind="stable")


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """A longer copy, padded with zeros. The padding costs no memory until it is written."""
    result = np.zeros((length, *array.shape[1:]), array.dtype)
    result[: len(array)] = array
    return result
