"""Keeps the agents of an Academy within the limits and the memory."""

from collections import Counter

import psutil

from tiltyard.core import limits
from tiltyard.core.errors import AgentError
from tiltyard.core.specs import BehaviorSpec

_COPIES = 4  # of a step: the game's values, their array, the last step's, and the trainer's
_BYTES_OF_AN_ACTION = 8


class Population:
    """Counts the enabled agents of each behavior, as if they all decided in the same step."""

    def __init__(self) -> None:
        self._agents = Counter[str]()
        self._bytes, self._free = 0, psutil.virtual_memory().available

    def check(self, key: str, spec: BehaviorSpec, count: int) -> None:
        """Refuses `count` more agents of this behavior and team if there is no room for them."""
        total = self._agents[key] + count
        if key not in self._agents and len(self._agents) >= limits.BEHAVIORS:
            raise AgentError(f"The game has more than {limits.BEHAVIORS:,} behaviors and teams.")
        limits.check_count(f"'{key}'", "agents", total)
        limits.check_step(key, spec, total)
        if (size := self._bytes + _size(spec, count)) > self._free:
            raise AgentError(
                f"With {total:,} agents of '{key}' a step needs {size / 1e9:,.1f} GB, and "
                f"{self._free / 1e9:,.1f} GB of memory are free. Use fewer agents, or smaller "
                "observations."
            )

    def add(self, key: str, spec: BehaviorSpec, count: int) -> None:
        self._agents[key] += count
        self._bytes += _size(spec, count)

    def remove(self, key: str, spec: BehaviorSpec, count: int) -> None:
        self.add(key, spec, -count)


def _size(spec: BehaviorSpec, agents: int) -> int:
    return _COPIES * agents * (spec.row_bytes + _BYTES_OF_AN_ACTION * spec.actions.columns)
