"""The Unity Editor, or any number of players, as one source of steps."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from tiltyard.config.run import RunOptions
from tiltyard.core.constants import EDITOR_PORT
from tiltyard.core.errors import GameError
from tiltyard.core.games import GameQuit, Intermission
from tiltyard.core.steps import Actions, Report, Sampler
from tiltyard.envs import proxy
from tiltyard.envs.clock import TICK_S, Clock
from tiltyard.envs.process_guard import ProcessGuard
from tiltyard.envs.restarts import RestartBudget
from tiltyard.envs.unity import protocols
from tiltyard.envs.unity.link import NO_DECISION, Link, Stage
from tiltyard.envs.unity.player import Player, is_old_build
from tiltyard.envs.unity.server import Call, Server
from tiltyard.wire import channels, replies

log = logging.getLogger(__name__)

_EXIT_S = 10.0  # for players to exit once they are dismissed
_EDITOR_EXIT_S = 2.0  # for the Editor to call once more, hear that it should stop, and hang up
_RECONNECT_S = 3.0


class UnityGames:
    """Serves `executable`, started once for each of `num_envs`, or without one the Editor."""

    def __init__(
        self,
        executable: Path | None,
        options: RunOptions,
        *,
        host: str | None,
        log_folder: Path,
        side_channels: Sequence[channels.SideChannel] = (),
        first: int = 0,
    ) -> None:
        self._executable, self._log_folder, self._first = executable, log_folder, first
        self._options, self._env = options, options.env_settings
        self._switchboard = channels.Switchboard(side_channels)
        self._parameters: Mapping[str, Sampler] = {}
        self._starts = [0] * self._env.num_envs  # how often each game has begun to play
        self._links: dict[int, Link] = {}  # by port
        self._first_port = self._env.base_port + first if executable else EDITOR_PORT
        self._budgets = [RestartBudget(self._env) for _ in range(self._env.num_envs)]
        self.count, self._clock, self._guard = self._env.num_envs, Clock(), ProcessGuard()
        self._waits_for_play = self._env.wait_for_play and not executable
        self._patience = math.inf if self._waits_for_play else self._env.timeout_wait
        self._old_build = executable and is_old_build(executable)
        self._first_words = ""  # of a player that failed before it was given the old flag
        self._server = Server(host)
        try:
            # All ports before any player, so that a busy one leaves nothing half started.
            for game in range(self._env.num_envs):
                self._server.listen(self._first_port + game)
            for game in range(self._env.num_envs):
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
        stopped = self._links[self._first_port]
        self._answer(stopped, replies.goodbye())
        log.info("Play has stopped. Training goes on when it is pressed again; Ctrl-C ends it.")
        self._launch(0, restarted=True)
        raise Intermission

    def _receive(self) -> list[Report]:
        calls = self._server.poll(TICK_S)
        # All are noted before any can raise, so that `close` knows which games await an answer.
        heard = [link for call in calls if (link := self._note(call))]
        reports = [report for link in heard if (report := self._handle(link))]
        if self._clock.tick():
            for link in list(self._links.values()):
                self._watch(link, self._clock.now)
        return reports

    def send(self, game: int, actions: Mapping[str, Actions]) -> None:
        link = self._links[self._first_port + game]
        if broadcast := self._switchboard.outgoing():
            for each in self._links.values():
                each.outbox += broadcast
        if link.protocol is None:  # the player died after its report, and has been replaced
            return
        outbox, link.outbox = link.outbox, b""
        if link.reset_wanted:
            link.reset_wanted, link.was_reset = False, True
            self._answer(link, link.protocol.reset(outbox))
        else:
            self._answer(link, link.protocol.step(actions, outbox))

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        self._parameters = dict(parameters)
        for link in self._links.values():
            if link.stage in (Stage.AWAITING_AGENTS, Stage.PLAYING):
                link.outbox += self._parameter_frames(link)
                link.reset_wanted |= reset

    def close(self) -> None:
        """Tell each game to stop, give it time to do so, and only then use force."""
        links, self._links = list(self._links.values()), {}
        deadline = time.monotonic() + (_EXIT_S if self._executable else _EDITOR_EXIT_S)
        calls = [link.call for link in links if link.call]
        try:
            while True:
                for call in calls:
                    self._server.answer(call, replies.goodbye())
                if time.monotonic() > deadline or not any(link.lingers for link in links):
                    break
                calls = self._server.poll(0.01)
        finally:
            for link in links:
                if link.player:
                    link.player.end()
            self._guard.close()
            self._server.close()

    def _launch(self, game: int, *, restarted: bool) -> None:
        port = self._first_port + game
        link = Link(game, port, self._clock.now + self._patience, restarted, self._first + game)
        self._links[port] = link
        if self._executable is None:
            log.info(
                "Listening on port %d. Start training by pressing the Play button in the Unity "
                "Editor.%s",
                port,
                proxy.advice_for_editor() if self._waits_for_play else "",  # which never times out
            )
            return
        engine, link.told_old_flag = self._options.engine_settings, bool(self._old_build)
        link.player = Player(
            self._executable,
            port,
            ["--mlagents-port", *["--port"] * link.told_old_flag],
            graphics=not (engine.no_graphics or (engine.no_graphics_monitor and link.number > 0)),
            log_file=self._log_folder / f"Player-{link.number}.log",
            arguments=self._env.env_args or (),
            show_output=self._options.debug,
            guard=self._guard,
        )

    def _note(self, call: Call) -> Link | None:
        """The link that a call belongs to. A game may reconnect, but a second one is refused."""
        link = self._links[call.client.port]
        if link.call or (link.client and link.client.open and link.client is not call.client):
            self._turn_away(link, call)
            return None
        link.client, link.call, link.gone_at = call.client, call, None
        call.client.playing = True
        return link

    def _turn_away(self, link: Link, call: Call) -> None:
        if not link.intruded:
            log.warning("Turned away a second game on port %d.", link.port)
        link.intruded = True
        self._server.answer(call, replies.goodbye())

    def _handle(self, link: Link) -> Report | None:
        assert link.call
        try:
            if link.protocol is None:
                self._greet(link, protocols.of_greeting(link.call.request, self._env.image_order))
                return None
            report = link.protocol.read(link.call.request)
        except GameQuit:
            if link.stage is Stage.PLAYING or self._waits_for_play:
                raise
            raise GameError(f"{link.name} quit {NO_DECISION}{self._last_words(link)}") from None
        if report is None and self._waits_for_play:  # Play again, with no goodbye before it
            self._links[link.port] = anew = Link(0, link.port, math.inf, restarted=True)
            anew.client, anew.call = link.client, link.call
            self._handle(anew)
            raise Intermission
        if report is None:
            self._turn_away(link, link.call)
            link.call = None
            return None
        if link.stage is Stage.GREETED:  # this call only asks for the first reset
            self._begin(link)
            return None
        report.game, link.was_reset, report.after_reset = (
            link.game,
            False,
            report.after_reset or link.was_reset,
        )
        if report.messages:
            report.stats = self._switchboard.incoming(report.messages)
        if report.decisions:
            link.stage = Stage.PLAYING
        return report

    def _greet(self, link: Link, protocol: protocols.ProtocolAdapter) -> None:
        link.protocol, link.stage = protocol, Stage.GREETED
        if link.number == 0 and not link.restarted:
            protocol.announce()
        if welcome := protocol.welcome((self._env.seed + link.number) % 2**31, self._env.num_areas):
            self._answer(link, welcome)
        else:
            self._begin(link)

    def _begin(self, link: Link) -> None:
        engine = channels.engine_frames(self._options.engine_settings)
        self._starts[link.game] += 1
        link.outbox, link.reset_wanted = engine + self._parameter_frames(link) + link.outbox, True
        self.send(link.game, {})
        link.stage = Stage.AWAITING_AGENTS

    def _parameter_frames(self, link: Link) -> bytes:
        restarts = self._starts[link.game] - 1
        return channels.parameter_frames(self._parameters, link.number, restarts)

    def _answer(self, link: Link, reply: bytes) -> None:
        call, link.call = link.call, None
        if call:
            self._server.answer(call, reply)
            if link.stage is not Stage.AWAITING_AGENTS:  # there only a decision is progress
                link.deadline = self._clock.now + self._patience

    def _watch(self, link: Link, now: float) -> None:
        status = link.player.exit_status if link.player else None
        if link.call is None and link.client and link.client.fault:
            self._fail(link, f"sent {link.client.fault}.")
            return
        if not link.player and link.client and not link.client.open:
            link.gone_at = link.gone_at or now
            begun = link.stage is Stage.PLAYING or self._waits_for_play
            if begun and now > link.gone_at + _RECONNECT_S:
                raise GameQuit  # the Editor was closed, or has crashed
        waited_for = link.call is None or link.stage is Stage.AWAITING_AGENTS
        if status is not None and link.stage is Stage.STARTING and self._may_be_old(link):
            assert link.player
            self._first_words = link.player.last_words()
            link.player.end()
            self._old_build = True
            self._launch(link.game, restarted=link.restarted)
        elif link.call is None and status is not None:
            if status == 0 and link.stage is Stage.PLAYING:
                raise GameQuit
            self._fail(link, link.exited(status))
        elif waited_for and now > link.deadline:
            self._fail(link, link.timed_out(self._env.timeout_wait))

    def _may_be_old(self, link: Link) -> bool:
        """A script that wraps a build shows its age only by failing without the old flag."""
        return self._old_build is not False and not link.told_old_flag and not link.restarted

    def _fail(self, link: Link, problem: str) -> None:
        """Restart a player that has worked before. Anything else would only fail again."""
        problem, last_words = f"{link.name} {problem}", self._last_words(link)
        restartable = link.restarted or link.stage is Stage.PLAYING
        if link.player:
            link.player.end()
        if not link.player or not restartable:
            raise GameError(problem + last_words)
        self._budgets[link.game].restart_or_raise(problem, last_words)
        self._server.hang_up(link.port)
        self._launch(link.game, restarted=True)

    def _last_words(self, link: Link) -> str:
        if link.stage is Stage.STARTING and self._first_words:
            return self._first_words
        return link.player.last_words() if link.player else ""
