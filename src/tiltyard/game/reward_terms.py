"""The named terms of an episode's reward, which go to the trainer as statistics."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from tiltyard.core import tags
from tiltyard.core.constants import FLOAT32_MAX
from tiltyard.core.errors import AgentError
from tiltyard.game.services import StatsRecorder

_MOST_NAMES, _LONGEST_NAME = 100, 100


class RewardTerms:
    """Sums by name. A value is a number, or for a batch an array with a row for each agent."""

    def __init__(self) -> None:
        self.pending: dict[str, Any] = {}  # since the last observation; `set_reward` clears it
        self.sums: dict[str, Any] = {}

    def add(self, name: str, value: Any) -> None:
        if name not in self.pending and name not in self.sums:
            _check(name, len(self.sums | self.pending))
        self.pending[name] = self.pending.get(name, 0.0) + value

    def settle(self) -> None:
        """The agent has observed, so `set_reward` can no longer replace what is pending."""
        for name, value in self.pending.items():
            self.sums[name] = self.sums.get(name, 0.0) + value
        self.pending.clear()

    def clear(self) -> None:
        self.pending.clear()
        self.sums.clear()

    def of_row(self, row: int) -> dict[str, float]:
        """Of a batch: one agent's sums, with what is pending."""
        parts = self.sums, self.pending
        names = self.sums | self.pending
        return {name: sum(part[name][row] for part in parts if name in part) for name in names}


class TermSender:
    """Sends all terms of a behavior with each episode, so that the order shows whose they are."""

    def __init__(self, stats: StatsRecorder) -> None:
        self._stats = stats
        self._tags: dict[str, dict[str, str]] = defaultdict(dict)  # by key, and then by name

    def send(self, key: str, sums: Mapping[str, float]) -> None:
        known = self._tags[key]
        for name in sums:
            if name not in known:
                _check(name, len(known))
                known[name] = tags.addressed(tags.TERM + name, key)
        for name, tag in known.items():
            value = sums.get(name, 0.0)
            self._stats.add(tag, value if abs(value) < FLOAT32_MAX else 0.0, "sum")


def _check(name: str, others: int) -> None:
    if not (isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME):
        raise AgentError(
            f"The name of a reward is a text of 1 to {_LONGEST_NAME} characters, and not "
            f"{name!r:.40}."
        )
    if others >= _MOST_NAMES:
        raise AgentError(
            f"A behavior has rewards with more than {_MOST_NAMES} names, such as {name!r}. Use one "
            "name for each kind of reward."
        )
