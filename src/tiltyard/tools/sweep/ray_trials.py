"""A sweep's trials on a Ray cluster: each with its learner and its games on one node."""

import logging
import pickle
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tiltyard.cluster import file_bundle
from tiltyard.cluster.messages import Response, WorkerLost
from tiltyard.cluster.ray_cluster import NO_ROOM, JobFactory, RayCluster
from tiltyard.config.run import RunOptions
from tiltyard.core import files
from tiltyard.core.errors import GameError
from tiltyard.tools.sweep.ray_job import TrialJob, TrialRequest, TrialUpdate, trial_files
from tiltyard.tools.sweep.trial import last_error, log_of

log = logging.getLogger(__name__)

_MAX_FAILURES = 3  # in a row on one node, without a checkpoint


class RayTrials:
    """Starts trials on a cluster, and passes the cluster's events on to them."""

    def __init__(self, options: RunOptions, cluster: RayCluster) -> None:
        self.cluster = cluster
        self.env = options.env_settings
        results = Path(options.checkpoint_settings.results_dir).expanduser()
        self._bundle = file_bundle.pack(options.model_dump(mode="json"), results, cluster)
        self.trials: dict[int, RayTrial] = {}  # by worker
        self.failures = Counter[str]()  # by node
        self._placed_at = 0.0

    def start(self, folder: Path, tree: dict[str, Any], slot: int) -> "RayTrial":
        """Start a trial. The arguments are those of `TrialRun`."""
        return RayTrial(self, folder, partial(TrialJob, folder.name, tree, slot, self._bundle))

    def poll(self) -> None:
        """Handle the events that have arrived, and ask each trial for its next update."""
        while event := self.cluster.poll(0):
            if isinstance(event, Response | WorkerLost):
                self.trials[event.worker].handle(event)
        for trial in self.trials.values():
            trial.request_update()
        now = self.cluster.clock.now
        timeout = self.env.timeout_wait
        if not self.trials or any(trial.node for trial in self.trials.values()):
            self._placed_at = now
        elif now - self._placed_at > timeout:
            raise GameError(f"No node has had room for a trial in {timeout} s. {NO_ROOM}")


class RayTrial:
    """A `TrialRun` on a node. If the node is lost, it resumes on another from its checkpoint."""

    node: str | None  # None while Ray looks for room, and once it has ended
    _pending: bool
    _started: bool  # on this node

    def __init__(self, pool: RayTrials, folder: Path, factory: JobFactory) -> None:
        self._pool = pool
        self._cluster = pool.cluster
        self._folder = folder
        self._factory = factory
        self.log = log_of(folder)
        self._stopping = False
        self._losses = 0
        self._status: int | None = None
        self.error = ""
        self._start_worker()

    @property
    def exit_status(self) -> int | None:
        self._pool.poll()
        return self._status

    def request_stop(self) -> None:
        self._stopping = True

    def stop(self, grace: float) -> None:
        """Wait up to `grace` seconds for the trial's last files."""
        deadline = time.monotonic() + grace
        with suppress(GameError):  # the cluster has gone
            while self.node and self.exit_status is None and time.monotonic() < deadline:
                time.sleep(0.1)

    def request_update(self) -> None:
        """Ask the worker for changed files, unless a request is already pending."""
        if self.node and not self._pending:
            earlier = () if self._started else trial_files(self._folder)
            contents = {name: path.read_bytes() for name, path in earlier}
            self._cluster.request(self._worker, TrialRequest(contents, self._stopping))
            self._pending = self._started = True

    def handle(self, event: Response | WorkerLost) -> None:
        """Act on an event from the trial's worker."""
        self._pending = False
        if isinstance(event, WorkerLost):
            self._handle_loss()
        elif event.problem:
            self._stop_worker()
            self._cluster.exclude(event.node, event.problem)
            self._start_worker()
        elif event.reply:
            self._apply_update(event.node, pickle.loads(event.reply))
        else:
            self.node = event.node
            log.info("%s runs on %s.", self._folder.name, self._cluster.name(event.node))

    def _start_worker(self) -> None:
        env = self._pool.env
        cpus = 1 if env.ray_cpus is None else env.ray_cpus * env.num_envs
        self._worker = self._cluster.start_worker(self._factory, cpus, restarts=0)
        self._pool.trials[self._worker] = self
        self.node = None
        self._pending = self._started = False

    def _stop_worker(self) -> None:
        self._cluster.stop_worker(self._worker)
        del self._pool.trials[self._worker]
        self.node = None

    def _handle_loss(self) -> None:
        where = f" on {self._cluster.name(self.node)}" if self.node else ""
        self._stop_worker()
        self._losses += 1
        limit = self._pool.env.max_lifetime_restarts
        if self._stopping or 0 <= limit < self._losses:
            self._status = 1
            self.error = f"Its worker{where} is lost, and --max-lifetime-restarts is {limit}."
        else:
            log.warning("%s has lost its worker%s, and resumes.", self._folder.name, where)
            self._start_worker()

    def _apply_update(self, node: str, update: TrialUpdate) -> None:
        root = self._folder.parent
        if not all((root / n).resolve().is_relative_to(root.resolve()) for n in update.written):
            raise GameError(f"A trial on {self._cluster.name(node)} has files outside its folder.")
        for name, data in update.written.items():
            files.write(root / name, data)
        for name, path in list(trial_files(self._folder)):
            if name in update.removed:
                path.unlink()
        if any(name.endswith(".safetensors") for name in update.written):
            self._cluster.mark_working(node)
            self._pool.failures[node] = 0
        if update.exit_status is None:
            return
        self._stop_worker()
        self._status = update.exit_status
        if update.exit_status and not self._stopping:
            self.error = f"On {self._cluster.name(node)}: {last_error(self.log)}"
            self._pool.failures[node] += 1
            if self._pool.failures[node] >= _MAX_FAILURES:
                self._cluster.exclude(node, last_error(self.log))
