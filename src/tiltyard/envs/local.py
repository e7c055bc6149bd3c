"""A game in this process, as a source of steps."""

from collections.abc import Mapping, Sequence

from tiltyard.core.games import LocalGame
from tiltyard.core.steps import Actions, Command, Report, Sampler
from tiltyard.wire import channels


class CommandQueue:
    """Side-channel messages and resets that wait for each game's next command."""

    def __init__(
        self, games: int, side_channels: Sequence[channels.SideChannel], first: int = 0
    ) -> None:
        self._switchboard, self._first = channels.Switchboard(side_channels), first
        self._outboxes, self._resets, self._restarts = [b""] * games, [True] * games, [0] * games
        self._parameters: Mapping[str, Sampler] = {}

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        self._parameters = dict(parameters)
        for game in range(len(self._outboxes)):
            self._queue_parameters(game)
        self._resets = [wanted or reset for wanted in self._resets]

    def start_over(self, game: int) -> None:
        self._restarts[game] += 1
        self._resets[game] = True
        self._queue_parameters(game)

    def command(self, game: int, actions: Mapping[str, Actions]) -> Command:
        self._broadcast(self._switchboard.outgoing())
        command = Command(actions, self._resets[game], self._outboxes[game])
        self._resets[game], self._outboxes[game] = False, b""
        return command

    def route(self, report: Report) -> Report:
        if report.messages:
            report.stats = self._switchboard.incoming(report.messages)
        return report

    def _queue_parameters(self, game: int) -> None:
        copy, restarts = self._first + game, self._restarts[game]
        self._outboxes[game] += channels.parameter_frames(self._parameters, copy, restarts)

    def _broadcast(self, messages: bytes) -> None:
        if messages:
            self._outboxes = [outbox + messages for outbox in self._outboxes]


def obey(game: LocalGame, command: Command) -> Report:
    if command.messages:
        game.deliver(command.messages)
    report = game.reset() if command.reset else game.step(command.actions)
    report.after_reset = command.reset
    return report


class LocalGames:
    count = 1

    def __init__(self, game: LocalGame, side_channels: Sequence[channels.SideChannel] = ()) -> None:
        self._game, self._commands = game, CommandQueue(1, side_channels)
        self._command: Command | None = None

    def receive(self) -> list[Report]:
        command = self._command or self._commands.command(0, {})
        return [self._commands.route(obey(self._game, command))]

    def send(self, game: int, actions: Mapping[str, Actions]) -> None:
        self._command = self._commands.command(game, actions)

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        self._commands.configure(parameters, reset)

    def close(self) -> None:
        self._game.close()
