"""Where the loop's games are played: beside it, or on a cluster."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from tiltyard.core.games import Games
from tiltyard.core.steps import Report, Sampler
from tiltyard.metrics.timers import Timers
from tiltyard.training.acting import Played, decide
from tiltyard.training.trainer import Trainer


class Collector(Protocol):
    """Plays the games with the trainers' policies."""

    @property
    def games(self) -> Games:
        """For trials and tournaments of the models."""

    def receive(self) -> list[Report]:
        """As `Games.receive`, but a game may have many."""

    def answer(self, reports: Sequence[Report], trainers: Mapping[str, Trainer]) -> list[Played]:
        """Let the games go on, and return what there is to learn from. `trainers` is by key."""

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        """Send environment parameters to all games."""

    def summary(self) -> str | None:
        """A line for the log at the end of the run."""


class LocalCollector:
    """Acts in this process, for games on this machine."""

    def __init__(self, games: Games, timers: Timers) -> None:
        self.games, self._timers = games, timers

    def receive(self) -> list[Report]:
        return self.games.receive()

    def answer(self, reports: Sequence[Report], trainers: Mapping[str, Trainer]) -> list[Played]:
        self._timers.enter("acting")
        answers, played = decide(reports, trainers)
        self._timers.enter("game" if trainers else "starting")
        for game, actions in answers.items():
            self.games.send(game, actions)
        return played

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        self.games.configure(parameters, reset)

    def summary(self) -> None:
        return None
