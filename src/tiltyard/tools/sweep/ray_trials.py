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
from tiltyard.cluster.messages import Answer, Lost
from tiltyard.cluster.ray_cluster import NO_ROOM, RayCluster
from tiltyard.config.run import RunOptions
from tiltyard.core import files
from tiltyard.core.errors import GameError
from tiltyard.tools.sweep.ray_job import News, Request, TrialJob, contents
from tiltyard.tools.sweep.trial import GRACE_S, last_words, log_of

log = logging.getLogger(__name__)

_MOST_FAILURES = 3  # in a row on one node, without a checkpoint


class RayTrials:
    def __init__(self, options: RunOptions, cluster: RayCluster) -> None:
        self.cluster, self.env = cluster, options.env_settings
        results = Path(options.checkpoint_settings.results_dir).expanduser()
        self._bundle = file_bundle.pack(options.model_dump(mode="json"), results, cluster)
        self.trials: dict[int, RayTrial] = {}  # by worker
        self.failures = Counter[str]()  # by node
        self._placed_at = 0.0

    def start(self, folder: Path, tree: dict[str, Any], slot: int) -> "RayTrial":
        return RayTrial(self, folder, partial(TrialJob, folder.name, tree, slot, self._bundle))

    def follow(self) -> None:
        """Take in what has come, and ask for more."""
        while event := self.cluster.poll(0):
            if isinstance(event, Answer | Lost):
                self.trials[event.worker].take(event)
        for trial in self.trials.values():
            trial.ask()
        now, patience = self.cluster.clock.now, self.env.timeout_wait
        if not self.trials or any(trial.node for trial in self.trials.values()):
            self._placed_at = now
        elif now - self._placed_at > patience:
            raise GameError(f"No node has had room for a trial in {patience} s. {NO_ROOM}")


class RayTrial:
    """As `TrialRun`. If its node goes, it resumes on another from its last checkpoint."""

    node: str | None  # None while Ray looks for room, and once it has ended
    _asked: bool
    _begun: bool  # on this node

    def __init__(self, pool: RayTrials, folder: Path, plan: "partial[TrialJob]") -> None:
        self._pool, self._cluster, self._folder, self._plan = pool, pool.cluster, folder, plan
        self.log, self._ending, self._losses = log_of(folder), False, 0
        self._status: int | None = None
        self.last_words = ""
        self._hire()

    @property
    def status(self) -> int | None:
        self._pool.follow()
        return self._status

    def ask_to_end(self) -> None:
        self._ending = True

    def end(self) -> None:
        deadline = time.monotonic() + GRACE_S
        with suppress(GameError):  # the cluster has gone
            while self.node and self.status is None and time.monotonic() < deadline:
                time.sleep(0.1)

    def ask(self) -> None:
        if self.node and not self._asked:
            earlier = () if self._begun else contents(self._folder)
            request = Request({name: path.read_bytes() for name, path in earlier}, self._ending)
            self._cluster.ask(self._worker, request)
            self._asked = self._begun = True

    def take(self, event: Answer | Lost) -> None:
        self._asked = False
        if isinstance(event, Lost):
            self._lose()
        elif event.problem:
            self._leave()
            self._cluster.shun(event.node, event.problem)
            self._hire()
        elif event.reply:
            self._take_news(event.node, pickle.loads(event.reply))
        else:
            self.node = event.node
            log.info("%s runs on %s.", self._folder.name, self._cluster.name(event.node))

    def _hire(self) -> None:
        env = self._pool.env
        cpus = 1 if env.ray_cpus is None else env.ray_cpus * env.num_envs
        self._worker = self._cluster.hire(self._plan, cpus, restarts=0)
        self._pool.trials[self._worker] = self
        self.node = None
        self._asked = self._begun = False

    def _leave(self) -> None:
        self._cluster.fire(self._worker)
        del self._pool.trials[self._worker]
        self.node = None

    def _lose(self) -> None:
        where = f" on {self._cluster.name(self.node)}" if self.node else ""
        self._leave()
        self._losses, limit = self._losses + 1, self._pool.env.max_lifetime_restarts
        if self._ending or 0 <= limit < self._losses:
            self._status = 1
            self.last_words = f"Its worker{where} is lost, and --max-lifetime-restarts is {limit}."
        else:
            log.warning("%s has lost its worker%s, and resumes.", self._folder.name, where)
            self._hire()

    def _take_news(self, node: str, news: News) -> None:
        home = self._folder.parent
        if not all((home / n).resolve().is_relative_to(home.resolve()) for n in news.written):
            raise GameError(f"A trial on {self._cluster.name(node)} has files outside its folder.")
        for name, data in news.written.items():
            files.write(home / name, data)
        for name, path in list(contents(self._folder)):
            if name in news.removed:
                path.unlink()
        if any(name.endswith(".safetensors") for name in news.written):
            self._cluster.trust(node)
            self._pool.failures[node] = 0
        if news.status is None:
            return
        self._leave()
        self._status = news.status
        if news.status and not self._ending:
            self.last_words = f"On {self._cluster.name(node)}: {last_words(self.log)}"
            self._pool.failures[node] += 1
            if self._pool.failures[node] >= _MOST_FAILURES:
                self._cluster.shun(node, last_words(self.log))
