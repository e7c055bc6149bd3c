"""The state of one connection to a player or the Editor, and what is said when it goes wrong."""

from dataclasses import dataclass
from enum import Enum, auto

from tiltyard.envs import proxy
from tiltyard.envs.unity.player import Player
from tiltyard.envs.unity.protocols import ProtocolAdapter
from tiltyard.envs.unity.server import Call, Client

NO_DECISION = (
    "without any agent asking for a decision. Give the agent a Decision Requester, or call "
    "RequestDecision(), and set its Behavior Type to Default."
)


class Stage(Enum):
    STARTING = auto()
    GREETED = auto()
    AWAITING_AGENTS = auto()
    PLAYING = auto()


@dataclass
class Link:
    """A restart makes a new one."""

    game: int
    port: int
    deadline: float
    restarted: bool
    number: int = 0  # in the whole run, of which a worker has only some games
    player: Player | None = None
    stage: Stage = Stage.STARTING
    protocol: ProtocolAdapter | None = None
    client: Client | None = None
    gone_at: float | None = None  # when its connection was found closed
    call: Call | None = None  # received and not yet answered
    outbox: bytes = b""
    reset_wanted: bool = False
    was_reset: bool = False
    told_old_flag: bool = False  # `--port`, which today's games may use for something else
    intruded: bool = False

    @property
    def name(self) -> str:
        return f"Player {self.number}" if self.player else "The Unity Editor"

    @property
    def lingers(self) -> bool:
        if self.player:
            return self.client is not None and self.player.exit_status is None
        return self.client is not None and self.client.open

    def exited(self, status: int) -> str:
        if self.stage is Stage.STARTING:
            return f"exited with status {status} before it connected. Try it with --no-graphics."
        if self.stage is Stage.PLAYING:
            return f"crashed with status {status}."
        return f"exited with status {status} {NO_DECISION}"

    def timed_out(self, seconds: int) -> str:
        if self.stage is Stage.STARTING:
            fix = "Its scene needs an Agent" if self.player else "Press Play once this is waiting"
            advice = "" if self.player else proxy.advice_for_editor()
            return (
                f"did not connect to port {self.port} within {seconds} s. {fix}; "
                f"--timeout-wait allows longer.{advice}"
            )
        if self.stage is Stage.PLAYING:
            return (
                f"sent nothing for {seconds} s. If it is only slow or paused, raise --timeout-wait."
            )
        return f"connected, but went {seconds} s {NO_DECISION}"
