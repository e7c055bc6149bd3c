"""The two contracts for a source of steps."""

from collections.abc import Mapping
from typing import Protocol

from tiltyard.core.steps import Actions, Report, Sampler


class GameQuit(Exception):  # noqa: N818 - an orderly end, not an error
    """A game ended by its own choice, as when Play is stopped in the Editor."""


class Intermission(GameQuit):
    """...but it is expected back, so `receive` may be called again."""


class Games(Protocol):
    """Any number of running games, as the training loop sees them."""

    @property
    def count(self) -> int:
        """They are numbered from 0."""

    def receive(self) -> list[Report]:
        """Reports of the games that are ready, each to be answered with `send`.

        Returns an empty list after a short wait if none is ready, so that the caller can notice
        Ctrl-C. Raises `GameQuit` or `GameError` when no more will come.
        """

    def send(self, game: int, actions: Mapping[str, Actions]) -> None: ...

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        """Give all games these environment parameters with their next answer."""

    def close(self) -> None: ...


class LocalGame(Protocol):
    """A game in this process."""

    def deliver(self, messages: bytes) -> None:
        """Side-channel frames, ahead of a reset or a step."""

    def reset(self) -> Report: ...

    def step(self, actions: Mapping[str, Actions]) -> Report: ...

    def close(self) -> None: ...
