"""The outbox for what games are sent besides actions: parameters, messages and resets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tiltyard.core.steps import Actions, Command, Report, Sampler
from tiltyard.wire import channels


@dataclass(slots=True)
class _Pending:
    """What goes out with one game's next command."""

    messages: bytes = b""
    reset: bool = True
    needs_parameters: bool = True
    restarts: int = 0


class CommandQueue:
    """Holds side-channel messages and resets until each game's next command.

    In a run on a cluster, these games have the numbers from `first` on.
    """

    def __init__(
        self, games: int, side_channels: Sequence[channels.SideChannel], first: int = 0
    ) -> None:
        self.router = channels.ChannelRouter(side_channels)
        self._first = first
        self._pending = [_Pending() for _ in range(games)]
        self._parameters: Mapping[str, Sampler] = {}

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        """Queue environment parameters for every game, and a reset if `reset` is set."""
        self._parameters = dict(parameters)
        for pending in self._pending:
            pending.needs_parameters = True
            pending.reset |= reset

    def restart(self, game: int) -> None:
        """Queue what a restarted game needs: a reset, and the parameters with new seeds."""
        pending = self._pending[game]
        pending.restarts += 1
        pending.reset = pending.needs_parameters = True

    def command(self, game: int, actions: Mapping[str, Actions]) -> Command:
        """The actions, together with everything that is queued for this game."""
        pending = self._pending[game]
        messages = self.take_messages(game)
        if pending.needs_parameters:
            copy = self._first + game
            parameters = channels.parameter_frames(self._parameters, copy, pending.restarts)
            messages = parameters + messages
        command = Command(actions, pending.reset, messages)
        pending.reset = pending.needs_parameters = False
        return command

    def take_messages(self, game: int) -> bytes:
        """The frames from the user's side channels that this game has not been sent yet."""
        if outgoing := self.router.outgoing():
            for pending in self._pending:
                pending.messages += outgoing
        messages = self._pending[game].messages
        self._pending[game].messages = b""
        return messages

    def route(self, report: Report) -> Report:
        """Deliver a report's messages to the side channels, and fill in its statistics."""
        if report.messages:
            report.stats = self.router.incoming(report.messages)
        return report
