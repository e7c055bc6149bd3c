"""What each agent remembers from one decision to the next."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tiltyard.core.steps import Floats, Source, Steps

Parts = Sequence[tuple[Source, Steps]]


class RecurrentStates:
    """The LSTM state of each agent of one behavior. With a size of 0 it keeps nothing."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._zeros = np.zeros(size, np.float32)
        self._states: dict[Source, dict[int, Floats]] = defaultdict(dict)

    def get(self, parts: Parts) -> Floats:
        """[agents, size], in the order of `parts`."""
        if not self._size:
            return np.empty((sum(len(steps.agent) for _, steps in parts), 0), np.float32)
        agents = [(self._states[s], agent) for s, steps in parts for agent in steps.agent.tolist()]
        return np.array([states.get(agent, self._zeros) for states, agent in agents])

    def set(self, parts: Parts, states: Floats) -> None:
        if self._size:
            rows = iter(states)
            for source, steps in parts:
                self._states[source].update(zip(steps.agent.tolist(), rows, strict=False))

    def end_episodes(self, source: Source, terminals: Steps) -> None:
        if self._size:
            for agent in terminals.agent.tolist():
                self._states[source].pop(agent, None)

    def clear(self, game: int) -> None:
        forget_game(self._states, game)


def forget_game(by_source: dict[Source, Any], game: int) -> None:
    """Remove the entries of all teams in this game."""
    for source in [source for source in by_source if source[0] == game]:
        del by_source[source]
