"""One game in lockstep with a script, for the low-level APIs: no restarts, and no settings."""

import time
from collections.abc import Sequence
from pathlib import Path

from tiltyard.core.errors import GameError, GameTimeoutError
from tiltyard.envs import proxy
from tiltyard.envs.process_guard import ProcessGuard
from tiltyard.envs.unity.player import Player, find_player
from tiltyard.envs.unity.server import Call, Client, Server
from tiltyard.wire import replies

_POLL_S, _EXIT_S, _EDITOR_EXIT_S = 0.1, 10.0, 1.0


class Session:
    """Without a `name` it waits for the Editor."""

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
        self._server, self._port = Server(None), port
        self._guard = ProcessGuard()
        self._player: Player | None = None
        self._client: Client | None = None
        self._call: Call | None = None
        try:
            self._server.listen(port)
            if executable:
                self._player = Player(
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
        deadline = time.monotonic() + timeout
        while self._call is None:
            for call in self._server.poll(_POLL_S):
                if self._call or (
                    self._client and self._client.open and self._client is not call.client
                ):
                    self._server.answer(call, replies.goodbye())  # a second game
                else:
                    self._call, self._client = call, call.client
                    call.client.playing = True
            if self._call is None:
                self._check(timeout if time.monotonic() > deadline else None)
        return self._call.request

    def exchange(self, reply: bytes, timeout: float) -> bytes:
        call, self._call = self._call, None
        if call:  # none if the last wait was interrupted, and the game has yet to report
            self._server.answer(call, reply)
        return self.receive(timeout)

    def close(self) -> None:
        """Tell the game to stop, give it time to do so, and only then use force."""
        deadline = time.monotonic() + (_EXIT_S if self._player else _EDITOR_EXIT_S)
        calls = [self._call] if self._call else []
        try:
            while self._client and time.monotonic() < deadline:
                for call in calls:
                    self._server.answer(call, replies.goodbye())
                if not (self._player.exit_status is None if self._player else self._client.open):
                    break
                calls = self._server.poll(0.01)
        finally:
            if self._player:
                self._player.end()
            self._guard.close()
            self._server.close()

    def _check(self, waited: float | None) -> None:
        last_words = self._player.last_words if self._player else str
        if self._client and self._client.fault:
            raise GameError(f"The game sent {self._client.fault}.{last_words()}")
        if self._player and (status := self._player.exit_status) is not None:
            raise GameError(f"The player exited with status {status}.{last_words()}")
        if waited is not None:
            what = "sent nothing" if self._client else f"did not connect to port {self._port}"
            advice = "" if self._player or self._client else proxy.advice_for_editor()
            raise GameTimeoutError(
                f"The game {what} within {waited:g} s. It needs an agent that asks for decisions, "
                f"and in the Editor Play must be pressed once this is waiting.{advice}"
                f"{last_words()}"
            )
