"""A game in this process, as a source of steps."""

import logging
from collections.abc import Mapping

from tiltyard.core.games import LocalGame
from tiltyard.core.steps import Actions, Report, Sampler

log = logging.getLogger(__name__)


class LocalGames:
    def __init__(self, game: LocalGame) -> None:
        self._game = game
        self._actions: Mapping[str, Actions] = {}
        self._reset_wanted = True
        self._warned = False

    def receive(self) -> list[Report]:
        if not self._reset_wanted:
            return [self._game.step(self._actions)]
        self._reset_wanted = False
        report = self._game.reset()
        report.after_reset = True
        return [report]

    def send(self, game: int, actions: Mapping[str, Actions]) -> None:
        self._actions = actions

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        self._reset_wanted |= reset
        if parameters and not self._warned:
            self._warned = True
            log.warning("This game does not read environment_parameters; only Unity games do.")

    def close(self) -> None:
        self._game.close()
