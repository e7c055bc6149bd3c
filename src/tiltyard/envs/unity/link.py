"""The state of the game on one port, and the messages for the ways in which it can fail."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from tiltyard.envs import proxy
from tiltyard.envs.unity.player import Player
from tiltyard.envs.unity.protocols import ProtocolAdapter
from tiltyard.envs.unity.server import Call, Client, Server
from tiltyard.wire import replies

NO_DECISION = (
    "without any agent asking for a decision. Give the agent a Decision Requester, or call "
    "RequestDecision(), and set its Behavior Type to Default."
)


class Phase(Enum):
    """How far a game has come. It is PLAYING from the first decision that an agent asks for."""

    STARTING = auto()
    GREETED = auto()
    AWAITING_AGENTS = auto()
    PLAYING = auto()


@dataclass
class Link:
    """One player or the Editor, from its launch on. A restart makes a new link."""

    port: int
    game: int = 0
    number: int = 0  # in the whole run, of which a Ray worker has only some games
    deadline: float = math.inf
    restarted: bool = False
    player: Player | None = None  # None for the Editor
    phase: Phase = Phase.STARTING
    protocol: ProtocolAdapter | None = None
    client: Client | None = None
    disconnected_at: float | None = None
    call: Call | None = None  # received and not yet answered
    was_reset: bool = False
    has_refused: bool = False  # a second game on its port

    @property
    def name(self) -> str:
        return f"Player {self.number}" if self.player else "The Unity Editor"

    @property
    def is_running(self) -> bool:
        """Whether it has connected, and has not gone since."""
        if not self.client:
            return False
        return self.player.exit_status is None if self.player else self.client.open

    def accept(self, call: Call) -> bool:
        """Take a call, unless it is from a second game. The first game may reconnect."""
        if self.call or (self.client and self.client.open and self.client is not call.client):
            return False
        self.call = call
        self.client = call.client
        self.client.playing = True
        self.disconnected_at = None
        return True

    def output_tail(self) -> str:
        """The end of what its player wrote, to append to a message."""
        return self.player.output_tail() if self.player else ""

    def exited(self, status: int) -> str:
        """What to say, after the game's name, if its player has exited."""
        if self.phase is Phase.STARTING:
            return f"exited with status {status} before it connected. Try it with --no-graphics."
        if self.phase is Phase.PLAYING:
            return f"crashed with status {status}."
        return f"exited with status {status} {NO_DECISION}"

    def timed_out(self, seconds: int) -> str:
        """What to say, after the game's name, if it has missed its deadline."""
        if self.phase is Phase.STARTING:
            fix = "Its scene needs an Agent" if self.player else "Press Play once this is waiting"
            advice = "" if self.player else proxy.advice_for_editor()
            return (
                f"did not connect to port {self.port} within {seconds} s. {fix}; "
                f"--timeout-wait allows longer.{advice}"
            )
        if self.phase is Phase.PLAYING:
            return (
                f"sent nothing for {seconds} s. If it is only slow or paused, raise --timeout-wait."
            )
        return f"connected, but went {seconds} s {NO_DECISION}"


def shut_down(links: Collection[Link], server: Server, grace: float) -> None:
    """Tell the games to quit, kill those that still run after `grace` seconds, close the server."""
    deadline = time.monotonic() + grace
    calls = [link.call for link in links if link.call]
    try:
        while True:
            for call in calls:
                server.answer(call, replies.goodbye())
            if time.monotonic() > deadline or not any(link.is_running for link in links):
                break
            calls = server.poll(0.01)
    finally:
        for link in links:
            if link.player:
                link.player.stop()
        server.close()
