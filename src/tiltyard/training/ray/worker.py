"""The job of a worker: playing its games with a copy of the policy, one chunk at a time."""

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from uuid import UUID

from tiltyard.cluster import folder_transfer
from tiltyard.cluster.file_bundle import FileBundle
from tiltyard.cluster.ray_cluster import Fetch
from tiltyard.config.run import RunOptions
from tiltyard.core.errors import PortInUseError
from tiltyard.core.games import GameQuit, Games
from tiltyard.core.steps import Report
from tiltyard.envs.sources import open_games
from tiltyard.training.ray.messages import Orders, RolloutBatch, Stamp
from tiltyard.wire.channels import SideChannel

if TYPE_CHECKING:
    from tiltyard.training.acting import Played

_CHUNK_S, _CHUNK_BYTES = 0.5, 2**24
_PORT_TRIES = 20

T = TypeVar("T")


class Worker:
    def __init__(
        self,
        games: Games,
        first: int,
        seed: int,
        names: Mapping[str, str],
        channels: Sequence[SideChannel],
        belongings: ExitStack,
    ) -> None:
        from tiltyard.training.ray.policies import Cast  # JAX loads while the games start

        self._games, self._first, self._belongings = games, first, belongings
        self._channels = {channel.channel_id: channel for channel in channels}
        self._cast, self.notes = Cast([seed, first], names), list[tuple[int, str]]()
        self._stamp: Stamp | None = None
        self._held: list[Report] = []
        self._quit = False

    def work(self, orders: Orders, objects: Mapping[int, bytes]) -> RolloutBatch:
        if orders.stamp != self._stamp:
            reset = not self._stamp or orders.stamp.round != self._stamp.round
            self._games.configure(orders.parameters, reset)
            self._stamp = orders.stamp
        for channel, payload in orders.mail:
            self._channels[channel].send(payload)
        self._cast.take_up(orders.roles, objects)
        played: list[Played] = []
        try:
            if not self._quit:
                self._play(orders, played)
        except GameQuit:
            self._quit = True
        mail = [(key, each) for key, c in self._channels.items() for each in _taken(c.received)]
        return RolloutBatch(
            stamp=orders.stamp,
            roles=orders.roles,
            played=[each._replace(report=self._numbered(each.report)) for each in played],
            held=list(map(self._numbered, self._held)),
            entropies=self._cast.take_entropies(),
            mail=mail,
            notes=_taken(self.notes),
            quit=self._quit,
        )

    def close(self) -> None:
        self._belongings.close()

    def _play(self, orders: Orders, played: "list[Played]") -> None:
        deadline, decisions, size = time.monotonic() + _CHUNK_S, Counter[str](), 0
        while time.monotonic() < deadline and size < _CHUNK_BYTES:
            reports, self._held = self._held or self._games.receive(), []
            if not all(map(self._cast.can_play, reports)):
                self._held = reports
                return
            answers, more = self._cast.decide(reports)
            for game, actions in answers.items():
                self._games.send(game, actions)
            played += more
            for key, steps in (each for report in reports for each in report.decisions.items()):
                decisions[key] += len(steps.agent)
                size += sum(column.nbytes for column in steps.obs)
            if any(count >= orders.roles[key].quota for key, count in decisions.items()):
                return

    def _numbered(self, report: Report) -> Report:
        """As the whole run counts its games."""
        return replace(report, game=self._first + report.game, messages=b"")


def start(
    options: RunOptions,
    games: range,
    bundle: FileBundle,
    logs: str,
    channel_ids: Sequence[UUID],
    fetch: Fetch,
    at_home: bool,
) -> Worker:
    """With all but the last two arguments given, this is a `Plan`."""
    env, notes = options.env_settings, _Notes()
    assert env.env_path
    logger = logging.getLogger("tiltyard")
    logger.addHandler(notes)
    logger.setLevel(logging.DEBUG if options.debug else logging.INFO)
    folder = Path(logs) if at_home else folder_transfer.cache() / "logs" / Path(logs).parent.name
    channels = list(map(SideChannel, channel_ids))
    with ExitStack() as stack:
        names = bundle.unpack(fetch, at_home, stack)
        own = {"env_path": names.get(env.env_path, env.env_path), "num_envs": len(games)}
        for tries in range(1, _PORT_TRIES + 1):  # other runs on the node may have the same ports
            here = options.model_copy(update={"env_settings": env.model_copy(update=own)})
            try:
                opened = open_games(here, None, folder, channels, apart=True, first=games.start)
                break
            except PortInUseError:
                if tries == _PORT_TRIES:
                    raise
                own["base_port"] = env.base_port + tries * env.num_envs
        stack.enter_context(closing(opened))
        worker = Worker(opened, games.start, env.seed, names, channels, stack.pop_all())
    worker.notes = notes.lines
    return worker


class _Notes(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[tuple[int, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append((record.levelno, record.getMessage()))


def _taken(items: list[T]) -> list[T]:
    taken = items[:]
    del items[: len(taken)]  # another thread may have added more since
    return taken
