"""Which agents of a behavior are in an episode, and how far along."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.steps import Floats, Ints

Source = tuple[int, str]  # a game, and the behavior's key in it, team included


class Roster:
    """Gives each agent a slot for the length of an episode. A slot indexes plain arrays.

    Slots are reused, so memory follows the agents alive at once, not the ids ever seen.
    """

    def __init__(self) -> None:
        self._slots: dict[Source, dict[int, int]] = {}
        self._free: list[int] = []
        self.age = np.zeros(0, np.int64)  # decisions in this episode whose outcome is known
        self.score = np.zeros(0, np.float64)  # the agent's own reward in this episode

    def enter(self, source: Source, agents: Ints) -> Ints:
        """The slots of these agents. Those not in an episode begin one."""
        known, ids = self._slots.setdefault(source, {}), agents.tolist()
        try:
            return np.array([known[agent] for agent in ids])
        except KeyError:
            for agent in ids:
                if agent not in known:
                    known[agent] = self._take()
            return np.array([known[agent] for agent in ids])

    def advance(self, slots: Ints, reward: Floats) -> Ints:
        """Count one record for each slot, and return its place in the episode, from 0.

        The reward of an episode's first record follows no decision, and is not counted.
        """
        age: Ints = self.age[slots] + 1
        self.age[slots] = age
        self.score[slots] += reward * (age > 0)
        return age

    def leave(self, source: Source, agents: Ints) -> None:
        known = self._slots[source]
        self._free += [known.pop(agent) for agent in agents.tolist() if agent in known]

    def clear(self, game: int) -> Ints:
        """Forget all episodes in one game, and return the slots that they had."""
        sources = [source for source in self._slots if source[0] == game]
        slots = [slot for source in sources for slot in self._slots.pop(source).values()]
        self._free += slots
        return np.array(slots, np.int64)

    def _take(self) -> int:
        if not self._free:
            size = len(self.age)
            self.age, self.score = (grown(a, 2 * size + 16) for a in (self.age, self.score))
            self._free = list(reversed(range(size, len(self.age))))
        slot = self._free.pop()
        self.age[slot], self.score[slot] = -1, 0
        return slot


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """A longer copy, padded with zeros. The padding costs no memory until it is written."""
    result = np.zeros((length, *array.shape[1:]), array.dtype)
    result[: len(array)] = array
    return result
