"""What each agent remembers from one decision to the next."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tiltyard.core.steps import Floats, Source, Steps

Parts = Sequence[tuple[Source, Steps]]


class RecurrentStates:
    def __init__(self, size: int) -> None:
        self._size, self._blank = size, np.zeros(size, np.float32)
        self._kept: dict[Source, dict[int, Floats]] = defaultdict(dict)

    def recall(self, parts: Parts) -> Floats:
        if not self._size:
            return np.empty((sum(len(steps.agent) for _, steps in parts), 0), np.float32)
        agents = [(self._kept[source], a) for source, steps in parts for a in steps.agent.tolist()]
        return np.array([kept.get(agent, self._blank) for kept, agent in agents])

    def keep(self, parts: Parts, memories: Floats) -> None:
        rows = iter(memories)
        for source, steps in parts if self._size else ():
            self._kept[source].update(zip(steps.agent.tolist(), rows, strict=False))

    def end_episodes(self, source: Source, terminals: Steps) -> None:
        for agent in terminals.agent.tolist() if self._size else ():
            self._kept[source].pop(agent, None)

    def clear(self, game: int) -> None:
        for source in [source for source in self._kept if source[0] == game]:
            del self._kept[source]
