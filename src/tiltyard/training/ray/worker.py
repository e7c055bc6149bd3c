"""The job of a worker: playing its games with a copy of the policy, one batch at a time."""

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING
from uuid import UUID

from tiltyard.cluster import folder_transfer
from tiltyard.cluster.file_bundle import FileBundle
from tiltyard.cluster.ray_cluster import Download
from tiltyard.config.run import RunOptions
from tiltyard.core.errors import PortInUseError
from tiltyard.core.games import GameQuit, Games
from tiltyard.core.steps import Report
from tiltyard.envs.sources import open_games
from tiltyard.training.ray.messages import RolloutBatch, RolloutRequest, StepRequest, Version
from tiltyard.wire.channels import SideChannel
from tiltyard.wire.framing import frame, frames

if TYPE_CHECKING:
    from tiltyard.training.acting import Played

_BATCH_S = 0.5
_BATCH_BYTES = 2**24  # of observations
_PORT_TRIES = 20


class Worker:
    """A `Job` that plays the run's games from number `first` on."""

    def __init__(
        self,
        games: Games,
        first: int,
        seed: int,
        names: Mapping[str, str],
        channels: Sequence[SideChannel],
        resources: ExitStack,
    ) -> None:
        from tiltyard.training.ray.policies import WorkerPolicies  # JAX loads while games start

        self._games = games
        self._first = first
        self._resources = resources
        self._channels = {channel.channel_id: channel for channel in channels}
        self._policies = WorkerPolicies([seed, first], names)
        self._version: Version | None = None
        self._was_step = False
        self._held: list[Report] = []
        self._quit = False
        self.logs = SimpleQueue[logging.LogRecord]()

    def work(
        self, request: RolloutRequest | StepRequest, objects: Mapping[int, bytes]
    ) -> RolloutBatch:
        """Play one batch or step. `objects` holds the pickled `PolicyWeights` of the roles."""
        is_step = isinstance(request, StepRequest)
        # The policies have not seen the episodes that were begun step by step.
        reset = self._was_step and not is_step
        reset |= not self._version or request.version.generation != self._version.generation
        if reset or request.version != self._version:
            self._games.configure(request.parameters, reset)
        self._version, self._was_step = request.version, is_step
        for channel_id, payload in frames(request.messages):
            self._channels[channel_id].send(payload)
        roles = request.roles if isinstance(request, RolloutRequest) else {}
        played: list[Played] = []
        try:
            if self._quit:
                raise GameQuit
            if isinstance(request, StepRequest):
                self._step(request)
            else:
                self._policies.update(roles, objects)
                self._play(request, played)
        except GameQuit:
            self._quit = True
        messages = []
        for channel_id, channel in self._channels.items():
            messages += [frame(channel_id, payload) for payload in channel.received]
            channel.received.clear()
        records = [self.logs.get() for _ in range(self.logs.qsize())]
        return RolloutBatch(
            version=request.version,
            roles=roles,
            played=[each._replace(report=self._numbered(each.report)) for each in played],
            held=list(map(self._numbered, self._held)),
            entropies=self._policies.take_entropies(),
            messages=b"".join(messages),
            logs=[(record.levelno, record.getMessage()) for record in records],
            quit=self._quit,
        )

    def close(self) -> None:
        self._resources.close()

    def _step(self, request: StepRequest) -> None:
        held, self._held = self._held, []
        for report in held:
            self._games.send(report.game, request.actions.get(self._first + report.game, {}))
        self._held = self._games.receive()

    def _play(self, request: RolloutRequest, played: "list[Played]") -> None:
        """Append to `played` until the batch is full, or a team needs a policy."""
        deadline = time.monotonic() + _BATCH_S
        decisions = Counter[str]()
        size = 0
        while time.monotonic() < deadline and size < _BATCH_BYTES:
            reports = self._held or self._games.receive()
            if not all(map(self._policies.can_play, reports)):
                self._held = reports
                return
            self._held = []
            answers, more = self._policies.decide(reports)
            for game, actions in answers.items():
                self._games.send(game, actions)
            played += more
            for report in reports:
                for key, steps in report.decisions.items():
                    decisions[key] += len(steps.agent)
                    size += sum(column.nbytes for column in steps.obs)
            if any(count >= request.roles[key].quota for key, count in decisions.items()):
                return

    def _numbered(self, report: Report) -> Report:
        """The report with its game's number in the whole run."""
        return replace(report, game=self._first + report.game, messages=b"")


def start(
    options: RunOptions,
    games: range,
    bundle: FileBundle,
    logs: str,
    channel_ids: Sequence[UUID],
    download: Download,
    is_local: bool,
) -> Worker:
    """Start the games on this node. With the first five arguments bound, it is a `JobFactory`."""
    env = options.env_settings
    assert env.env_path
    records = SimpleQueue[logging.LogRecord]()
    logger = logging.getLogger("tiltyard")
    logger.addHandler(QueueHandler(records))
    logger.setLevel(logging.DEBUG if options.debug else logging.INFO)
    folder = Path(logs) if is_local else folder_transfer.cache() / "logs" / Path(logs).parent.name
    channels = list(map(SideChannel, channel_ids))
    with ExitStack() as stack:
        names = bundle.unpack(download, is_local, stack)
        changes = {"env_path": names.get(env.env_path, env.env_path), "num_envs": len(games)}
        for tries in range(1, _PORT_TRIES + 1):  # other runs on the node may have the same ports
            here = options.model_copy(update={"env_settings": env.model_copy(update=changes)})
            try:
                opened = open_games(here, None, folder, channels, apart=True, first=games.start)
                break
            except PortInUseError:
                if tries == _PORT_TRIES:
                    raise
                changes["base_port"] = env.base_port + tries * env.num_envs
        stack.enter_context(closing(opened))
        worker = Worker(opened, games.start, env.seed, names, channels, stack.pop_all())
    worker.logs = records
    return worker
