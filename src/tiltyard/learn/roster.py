"""Follows agents through their episodes, however they come and go."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Bools, Floats, Ints, Steps

Source = tuple[int, str]  # a game, and the behavior's key in it, team included
NO_ROW = -1


class Records(NamedTuple):
    """Decisions and terminal records in order of arrival. An agent may have many rows."""

    steps: Steps
    ended: Bools  # a terminal record, whose action and log_prob mean nothing
    action: Floats
    log_prob: Floats
    slot: Ints
    age: Ints  # the row's place in its episode, from 0
    previous: Ints  # the same agent's row before, or NO_ROW if that is not among these
    score: NDArray[np.float64]  # at a terminal record, the agent's own return


class Roster:
    """Gives each agent a slot for the length of an episode. A slot indexes plain arrays.

    Slots are reused, so memory follows the agents alive at once, not the ids ever seen. Records
    are only noted as they arrive, and `settle` works through many steps at once, because with a
    dozen agents a NumPy call costs more than its arithmetic.
    """

    def __init__(self, actions: ActionSpec) -> None:
        self._action_width = actions.continuous + len(actions.branches)
        self._slots: dict[Source, dict[int, int]] = {}
        self._free: list[int] = []
        self._age = np.zeros(0, np.int64)  # by slot: of its latest settled record
        self._score = np.zeros(0, np.float64)
        self._noted: list[tuple[Steps, bool, Floats, Floats]] = []
        self._noted_slots: list[int] = []
        self.outcomes = 0  # decisions so far whose outcome has arrived: the steps

    @property
    def backlog(self) -> int:
        return len(self._noted_slots)

    def note_decisions(
        self, source: Source, steps: Steps, action: Floats, log_prob: Floats
    ) -> None:
        self._enter(source, steps.agent.tolist())
        self._noted.append((steps, False, action, log_prob))

    def note_terminals(self, source: Source, steps: Steps) -> None:
        agents = steps.agent.tolist()
        self._enter(source, agents)
        for agent in agents:
            self._slots[source].pop(agent, None)
        nothing = np.zeros((len(agents), self._action_width), np.float32)
        self._noted.append((steps, True, nothing, nothing))

    def settle(self) -> Records:
        """The records noted since the last call, of which there must be some."""
        parts, flags, actions, log_probs = zip(*self._noted, strict=True)
        slot = np.array(self._noted_slots)
        self._noted, self._noted_slots = [], []
        steps, ended = Steps.join(parts), np.repeat(flags, [len(part.agent) for part in parts])

        # Sorted by slot, each agent's records lie side by side and in order.
        order, index = np.argsort(slot, kind="stable"), np.arange(len(slot))
        first = np.diff(slot[order], prepend=-1) != 0
        age, previous = np.empty_like(slot), np.empty_like(slot)
        age[order] = self._age[slot[order]] + 1 + index - np.maximum.accumulate(index * first)
        previous[order] = np.where(first, NO_ROW, np.roll(order, 1))
        self._age[slot] = age  # of repeated indices the last one counts
        # The reward of an episode's first record follows no decision, and is not counted.
        self._score += np.bincount(slot, steps.reward * (age > 0), len(self._score))
        self._free += dict.fromkeys(slot[ended].tolist())
        action, log_prob = np.concatenate(actions), np.concatenate(log_probs)
        return Records(steps, ended, action, log_prob, slot, age, previous, self._score[slot])

    def clear(self, game: int) -> Ints:
        """Forget all episodes in one game, and return the slots that they had. Settle first."""
        sources = [source for source in self._slots if source[0] == game]
        slots = [slot for source in sources for slot in self._slots.pop(source).values()]
        self._free += slots
        return np.array(slots, np.int64)

    def _enter(self, source: Source, agents: list[int]) -> None:
        known = self._slots.setdefault(source, {})
        try:
            self._noted_slots += [known[agent] for agent in agents]
        except KeyError:
            new = [agent for agent in dict.fromkeys(agents) if agent not in known]
            known.update(zip(new, self._take(len(new)), strict=True))
            self._noted_slots += [known[agent] for agent in agents]
            self.outcomes -= len(new)
        self.outcomes += len(agents)

    def _take(self, count: int) -> list[int]:
        if count > len(self._free):
            size = len(self._age)
            self._age, self._score = (grown(a, 2 * size + count) for a in (self._age, self._score))
            self._free += range(size, len(self._age))
        slots = self._free[-count:]
        del self._free[-count:]
        self._age[slots], self._score[slots] = -1, 0
        return slots


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """A longer copy, padded with zeros. The padding costs no memory until it is written."""
    result = np.zeros((length, *array.shape[1:]), array.dtype)
    result[: len(array)] = array
    return result
