"""The Unity Editor, or any number of players, as one source of steps."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from tiltyard.config.run import RunOptions
from tiltyard.core.constants import EDITOR_PORT
from tiltyard.core.errors import GameError
from tiltyard.core.games import GameQuit, Intermission
from tiltyard.core.steps import Actions, Report, Sampler
from tiltyard.envs import legacy, proxy
from tiltyard.envs.clock import TICK_S, Clock
from tiltyard.envs.commands import CommandQueue
from tiltyard.envs.process_guard import ProcessGuard
from tiltyard.envs.restarts import RestartBudget
from tiltyard.envs.unity import protocols
from tiltyard.envs.unity.link import NO_DECISION, Link, Phase, shut_down
from tiltyard.envs.unity.player import Player
from tiltyard.envs.unity.server import Call, Server
from tiltyard.wire import channels, replies

log = logging.getLogger(__name__)

_EXIT_S = 10.0  # for players to exit after they are told to quit
_EDITOR_EXIT_S = 2.0  # for the Editor to call once more, hear that it should stop, and hang up
_RECONNECT_S = 3.0


class UnityGames:
    """`Games` for `--num-envs` players of `executable`, or without one for the Editor."""

    def __init__(
        self,
        executable: Path | None,
        options: RunOptions,
        host: str | None,
        log_folder: Path,
        side_channels: Sequence[channels.SideChannel],
        first: int,
    ) -> None:
        self._executable = executable
        self._options = options
        self._env = env = options.env_settings
        self._log_folder = log_folder
        self._first = first
        self.count = env.num_envs
        self._first_port = env.base_port + first if executable else EDITOR_PORT
        self._waits_for_play = env.wait_for_play and not executable
        self._timeout = math.inf if self._waits_for_play else env.timeout_wait
        self._links: dict[int, Link] = {}  # by game
        self._commands = CommandQueue(self.count, side_channels, first)
        self._budgets = [RestartBudget(env) for _ in range(self.count)]
        self._port_flags = legacy.PortFlags(executable)
        self._clock = Clock()
        self._guard = ProcessGuard()
        self._server = Server(host)
        try:
            # All ports before any player, so that a busy one leaves nothing half started.
            for game in range(self.count):
                self._server.listen(self._first_port + game)
            for game in range(self.count):
                self._launch(game, restarted=False)
        except BaseException:
            self.close()
            raise

    def receive(self) -> list[Report]:
        try:
            return self._receive()
        except GameQuit as ending:
            if isinstance(ending, Intermission) or not self._waits_for_play:
                raise
        self._answer(self._links[0], replies.goodbye())
        log.info("Play has stopped. Training goes on when it is pressed again; Ctrl-C ends it.")
        self._launch(0, restarted=True)
        raise Intermission

    def send(self, game: int, actions: Mapping[str, Actions]) -> None:
        link = self._links[game]
        if not (link.call and link.protocol):  # the player has been replaced since its report
            return
        command = self._commands.command(game, actions)
        messages = command.messages
        if link.phase is Phase.GREETED:
            messages = channels.engine_frames(self._options.engine_settings) + messages
        if command.reset:
            link.was_reset = True
            self._answer(link, link.protocol.reset(messages))
        else:
            self._answer(link, link.protocol.step(actions, messages))

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        self._commands.configure(parameters, reset)

    def close(self) -> None:
        grace = _EXIT_S if self._executable else _EDITOR_EXIT_S
        with closing(self._guard):
            shut_down(self._links.values(), self._server, grace)

    def _launch(self, game: int, *, restarted: bool) -> None:
        link = self._links[game] = Link(
            port=self._first_port + game,
            game=game,
            number=self._first + game,
            deadline=self._clock.now + self._timeout,
            restarted=restarted,
        )
        if self._executable is None:
            log.info(
                "Listening on port %d. Start training by pressing the Play button in the Unity "
                "Editor.%s",
                link.port,
                proxy.advice_for_editor() if self._waits_for_play else "",  # which never times out
            )
            return
        engine = self._options.engine_settings
        link.player = Player(
            self._executable,
            link.port,
            self._port_flags.for_game(game),
            graphics=not (engine.no_graphics or (engine.no_graphics_monitor and link.number > 0)),
            log_file=self._log_folder / f"Player-{link.number}.log",
            arguments=self._env.env_args or (),
            show_output=self._options.debug,
            guard=self._guard,
        )

    def _receive(self) -> list[Report]:
        # All calls are accepted before one can raise, so that `close` knows which to answer.
        calling = []
        for call in self._server.poll(TICK_S):
            link = self._links[call.client.port - self._first_port]
            if link.accept(call):
                calling.append(link)
            else:
                self._refuse(link, call)
        reports = list(filter(None, map(self._read_call, calling)))
        if self._clock.tick():
            for link in list(self._links.values()):
                self._check_health(link, self._clock.now)
        return reports

    def _refuse(self, link: Link, call: Call) -> None:
        if not link.has_refused:
            log.warning("Turned away a second game on port %d.", link.port)
        link.has_refused = True
        self._server.answer(call, replies.goodbye())

    def _read_call(self, link: Link) -> Report | None:
        """The report in the link's call. The calls of the handshake are answered here."""
        assert link.call
        try:
            if link.protocol is None:
                self._greet(link, protocols.of_greeting(link.call.request, self._env.image_order))
                return None
            report = link.protocol.read(link.call.request)
        except GameQuit:
            if link.phase is Phase.PLAYING or self._waits_for_play:
                raise
            raise GameError(f"{link.name} quit {NO_DECISION}{link.output_tail()}") from None
        if report is None and self._waits_for_play:  # Play again, with no goodbye before it
            self._links[0] = Link(link.port, restarted=True, client=link.client, call=link.call)
            self._read_call(self._links[0])
            raise Intermission
        if report is None:
            self._refuse(link, link.call)
            link.call = None
            return None
        if link.phase is Phase.GREETED:  # this call only asks for the first reset
            self._first_reset(link)
            return None
        report.game = link.game
        report.after_reset |= link.was_reset
        link.was_reset = False
        if report.decisions:
            link.phase = Phase.PLAYING
        return self._commands.route(report)

    def _greet(self, link: Link, protocol: protocols.ProtocolAdapter) -> None:
        link.protocol = protocol
        link.phase = Phase.GREETED
        if link.restarted:
            self._commands.restart(link.game)
        elif link.number == 0:
            protocol.announce()
        if welcome := protocol.welcome((self._env.seed + link.number) % 2**31, self._env.num_areas):
            self._answer(link, welcome)
        else:
            self._first_reset(link)

    def _first_reset(self, link: Link) -> None:
        self.send(link.game, {})
        link.phase = Phase.AWAITING_AGENTS

    def _answer(self, link: Link, reply: bytes) -> None:
        if link.call:
            call = link.call
            link.call = None
            self._server.answer(call, reply)
            if link.phase is not Phase.AWAITING_AGENTS:  # there only a decision is progress
                link.deadline = self._clock.now + self._timeout

    def _check_health(self, link: Link, now: float) -> None:
        """Notice a game that has sent something invalid, disconnected, exited or timed out."""
        status = link.player.exit_status if link.player else None
        if link.call is None and link.client and link.client.fault:
            self._fail(link, f"sent {link.client.fault}.")
            return
        if not link.player and link.client and not link.client.open:
            link.disconnected_at = link.disconnected_at or now
            begun = link.phase is Phase.PLAYING or self._waits_for_play
            if begun and now > link.disconnected_at + _RECONNECT_S:
                raise GameQuit  # the Editor was closed, or has crashed
        waited_for = link.call is None or link.phase is Phase.AWAITING_AGENTS
        failed_to_start = status is not None and link.phase is Phase.STARTING and not link.restarted
        if failed_to_start and self._port_flags.should_retry(link.game, link.output_tail()):
            assert link.player
            link.player.stop()
            self._launch(link.game, restarted=False)
        elif link.call is None and status is not None:
            if status == 0 and link.phase is Phase.PLAYING:
                raise GameQuit
            self._fail(link, link.exited(status))
        elif waited_for and now > link.deadline:
            self._fail(link, link.timed_out(self._env.timeout_wait))

    def _fail(self, link: Link, problem: str) -> None:
        """Restart a player that has worked before. Anything else would only fail again."""
        problem = f"{link.name} {problem}"
        output = link.output_tail()
        if link.phase is Phase.STARTING:
            output = self._port_flags.first_output or output
        if link.player:
            link.player.stop()
        if not link.player or not (link.restarted or link.phase is Phase.PLAYING):
            raise GameError(problem + output)
        self._budgets[link.game].restart_or_raise(problem, output)
        self._server.hang_up(link.port)
        self._launch(link.game, restarted=True)
