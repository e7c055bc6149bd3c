"""The two interfaces of running games: `Games` for many, and `LocalGame` for one in Python."""

from collections.abc import Mapping
from typing import Protocol

from tiltyard.core.steps import Actions, Report, Sampler


class GameQuit(Exception):  # noqa: N818 - an orderly end, not an error
    """A game ended by its own choice, as when Play is stopped in the Editor."""


class Intermission(GameQuit):
    """The games have stopped but are expected back, so `receive` may be called again."""


class Games(Protocol):
    """Any number of running games, as the training loop sees them."""

    @property
    def count(self) -> int:
        """How many games there are. They are numbered from 0."""

    def receive(self) -> list[Report]:
        """Reports of the games that are ready, each to be answered with `send`.

        Returns an empty list after a short wait if none is ready, so that the caller can notice
        Ctrl-C. Raises `GameQuit` or `GameError` when no more will come.
        """

    def send(self, game: int, actions: Mapping[str, Actions]) -> None:
        """Answer a game's report. `actions` has, for each key, one row for each deciding agent."""

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        """Give all games these environment parameters with their next answer."""

    def close(self) -> None:
        """Stop the games."""


class LocalGame(Protocol):
    """A game in this process."""

    def deliver(self, messages: bytes) -> None:
        """Take side-channel frames, which come before a reset or a step."""

    def reset(self) -> Report:
        """Begin new episodes, and play until an agent needs a decision."""

    def step(self, actions: Mapping[str, Actions]) -> Report:
        """Apply the actions for the last report, and play until an agent needs a decision."""

    def close(self) -> None: ...
