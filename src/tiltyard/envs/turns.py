"""Several games in a fixed order, so that a seed gives one run however fast each of them is."""

import logging
from collections.abc import Mapping

from tiltyard.core.games import Games
from tiltyard.core.steps import Actions, Report, Sampler
from tiltyard.envs.clock import Clock

log = logging.getLogger(__name__)

_MAX_WAIT_S = 2.0


class InTurns:
    """The games form two halves, of which one steps while the other is answered.

    A game that keeps the others waiting, as when it hangs or restarts, is passed over until it
    reports again.
    """

    def __init__(self, games: Games) -> None:
        self._games = games
        self.count = games.count
        self._due, self._next = range(0, self.count, 2), range(1, self.count, 2)
        self._held: dict[int, Report] = {}
        self._carried: dict[int, Report] = {}  # without records, and to be passed on with the next
        self._starting = set(range(self.count))
        self._late: set[int] = set()
        self._clock = Clock()
        self._warned = False
        self._waiting_since: float | None = None

    def receive(self) -> list[Report]:
        if self._missing or not self._held:
            for report in self._games.receive():
                self._hold(report)
        missing = self._missing
        if missing and not self._give_up_on(missing):
            return []
        reports = [self._held.pop(game) for game in self._due if game in self._held]
        self._due, self._next = self._next, self._due
        self._waiting_since = None
        return reports

    def send(self, game: int, actions: Mapping[str, Actions]) -> None:
        self._games.send(game, actions)

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        self._games.configure(parameters, reset)

    def close(self) -> None:
        self._games.close()

    @property
    def _missing(self) -> list[int]:
        return [game for game in self._due if game not in self._held and game not in self._late]

    def _hold(self, report: Report) -> None:
        if earlier := self._carried.pop(report.game, None):
            report.after_reset |= earlier.after_reset
            report.stats = [*earlier.stats, *report.stats]
        if report.decisions or report.terminals:
            self._held[report.game] = report
            self._starting.discard(report.game)
            self._late.discard(report.game)
        else:  # an empty report depends on timing, so it must not use up the game's turn
            self._carried[report.game] = report
            self._games.send(report.game, {})

    def _give_up_on(self, missing: list[int]) -> bool:
        self._clock.tick()
        if not self._held or self._starting.intersection(missing):  # a start may be slow
            self._waiting_since = None
            return False
        if self._waiting_since is None:
            self._waiting_since = self._clock.now
        if self._clock.now - self._waiting_since < _MAX_WAIT_S:
            return False
        if not self._warned:
            self._warned = True
            log.warning(
                "Game %d kept the others waiting for %g s, so they go on without it for now. "
                "This seed may not give the same model again.",
                missing[0],
                _MAX_WAIT_S,
            )
        self._late.update(missing)
        return True


def in_turns(games: Games) -> Games:
    """One game needs no order."""
    return InTurns(games) if games.count > 1 else games
