"""A game in this process, as a source of steps."""

from collections.abc import Mapping, Sequence

from tiltyard.core.games import LocalGame
from tiltyard.core.steps import Actions, Command, Report, Sampler
from tiltyard.envs.commands import CommandQueue
from tiltyard.wire.channels import SideChannel


def execute(game: LocalGame, command: Command) -> Report:
    """Deliver the command's messages, and then reset or step the game."""
    if command.messages:
        game.deliver(command.messages)
    report = game.reset() if command.reset else game.step(command.actions)
    report.after_reset = command.reset
    return report


class LocalGames:
    """`Games` for one game in this process. The game steps during `receive`."""

    count = 1

    def __init__(self, game: LocalGame, side_channels: Sequence[SideChannel] = ()) -> None:
        self._game = game
        self._commands = CommandQueue(1, side_channels)
        self._command: Command | None = None

    def receive(self) -> list[Report]:
        command = self._command or self._commands.command(0, {})
        return [self._commands.route(execute(self._game, command))]

    def send(self, game: int, actions: Mapping[str, Actions]) -> None:
        self._command = self._commands.command(game, actions)

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        self._commands.configure(parameters, reset)

    def close(self) -> None:
        self._game.close()
