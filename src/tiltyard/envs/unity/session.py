"""One game in lockstep with a script, for the low-level APIs: no restarts, and no settings."""

import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from tiltyard.core.errors import GameError, GameTimeoutError
from tiltyard.envs import proxy
from tiltyard.envs.clock import TICK_S
from tiltyard.envs.process_guard import ProcessGuard
from tiltyard.envs.unity.link import Link, shut_down
from tiltyard.envs.unity.player import Player, find_player
from tiltyard.envs.unity.server import Server
from tiltyard.wire import replies

_EXIT_S = 10.0
_EDITOR_EXIT_S = 1.0


class Session:
    """Exchanges raw requests and replies with the player `name`, or without one the Editor."""

    def __init__(
        self,
        name: str | None,
        port: int,
        port_flag: str,
        *,
        graphics: bool,
        log_file: Path | None = None,
        arguments: Sequence[str] = (),
        show_output: bool = False,
    ) -> None:
        executable = find_player(name) if name else None
        if name and not executable:
            raise GameError(f"There is no player at {Path(name).absolute()}.")
        self._server = Server(None)
        self._guard = ProcessGuard()
        self._link = Link(port)
        try:
            self._server.listen(port)
            if executable:
                self._link.player = Player(
                    executable,
                    port,
                    [port_flag],
                    graphics=graphics,
                    log_file=log_file,
                    arguments=arguments,
                    show_output=show_output,
                    guard=self._guard,
                )
        except BaseException:
            self._server.close()
            raise

    def receive(self, timeout: float) -> bytes:
        """Wait for the game's next request."""
        link = self._link
        deadline = time.monotonic() + timeout
        while link.call is None:
            for call in self._server.poll(TICK_S):
                if not link.accept(call):
                    self._server.answer(call, replies.goodbye())
            if link.call is None:
                self._check(link, deadline, timeout)
        return link.call.request

    def exchange(self, reply: bytes, timeout: float) -> bytes:
        """Answer the last request, and wait for the next."""
        call = self._link.call
        self._link.call = None
        if call:  # none if the last wait was interrupted, and the game has yet to report
            self._server.answer(call, reply)
        return self.receive(timeout)

    def close(self) -> None:
        with closing(self._guard):
            shut_down([self._link], self._server, _EXIT_S if self._link.player else _EDITOR_EXIT_S)

    def _check(self, link: Link, deadline: float, timeout: float) -> None:
        if link.client and link.client.fault:
            raise GameError(f"The game sent {link.client.fault}.{link.output_tail()}")
        if link.player and link.player.exit_status is not None:
            status = link.player.exit_status
            raise GameError(f"The player exited with status {status}.{link.output_tail()}")
        if time.monotonic() > deadline:
            what = "sent nothing" if link.client else f"did not connect to port {link.port}"
            advice = "" if link.player or link.client else proxy.advice_for_editor()
            raise GameTimeoutError(
                f"The game {what} within {timeout:g} s. It needs an agent that asks for decisions, "
                f"and in the Editor Play must be pressed once this is waiting.{advice}"
                f"{link.output_tail()}"
            )
