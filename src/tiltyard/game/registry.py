"""The enabled agents of an Academy: their order, their ids, and the limits on their number."""

from collections import Counter
from collections.abc import Iterator
from itertools import count

import psutil

from tiltyard.core import limits
from tiltyard.core.errors import AgentError
from tiltyard.game.base_agent import BaseAgentImpl

_COPIES = 4  # of a step: the game's values, their array, the last step's, and the trainer's
_BYTES_PER_ACTION = 8


class AgentRegistry:
    """Holds agents and batches in the order in which they were enabled."""

    def __init__(self) -> None:
        self.next_id = 0
        self.group_ids = count(1)
        self.current: BaseAgentImpl | None = None  # whose turn it is, for error messages
        self._names: dict[BaseAgentImpl, str] = {}  # the behavior's full name when it was enabled
        self._counts = Counter[str]()
        self._used_bytes = 0
        self._free_bytes = psutil.virtual_memory().available

    @property
    def members(self) -> list[BaseAgentImpl]:
        return list(self._names)

    def __iter__(self) -> Iterator[BaseAgentImpl]:
        """Yields the agents that are enabled now, and are still enabled when their turn comes."""
        for impl in self.members:
            if impl.enabled:
                self.current = impl
                yield impl
        self.current = None

    def check_limits(self, impl: BaseAgentImpl) -> None:
        """Raises an error if there is no room for `impl` in a step in which all agents decide."""
        name = impl.behavior.full_name
        total = self._counts[name] + impl.size
        if name not in self._counts and len(self._counts) >= limits.BEHAVIORS:
            raise AgentError(f"The game has more than {limits.BEHAVIORS:,} behaviors and teams.")
        limits.check_count(f"'{name}'", "agents", total)
        limits.check_step(name, impl.spec, total)
        needed = self._used_bytes + _step_bytes(impl)
        if needed > self._free_bytes:
            raise AgentError(
                f"With {total:,} agents of '{name}' a step needs {needed / 1e9:,.1f} GB, and "
                f"{self._free_bytes / 1e9:,.1f} GB of memory are free. Use fewer agents, or "
                "smaller observations."
            )

    def add(self, impl: BaseAgentImpl) -> None:
        impl.enabled = True
        self._names[impl] = impl.behavior.full_name
        self._counts[impl.behavior.full_name] += impl.size
        self._used_bytes += _step_bytes(impl)

    def remove(self, impl: BaseAgentImpl) -> None:
        impl.enabled = False
        self._counts[self._names.pop(impl)] -= impl.size
        self._used_bytes -= _step_bytes(impl)


def _step_bytes(impl: BaseAgentImpl) -> int:
    row_bytes = impl.spec.row_bytes + _BYTES_PER_ACTION * impl.spec.actions.columns
    return _COPIES * impl.size * row_bytes
