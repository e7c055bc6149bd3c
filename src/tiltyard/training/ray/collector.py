"""The trainer's side of its workers: weights go out, and rollout batches come in."""

import logging
import pickle
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path

import jax
import numpy as np

from tiltyard.cluster import file_bundle
from tiltyard.cluster.ray_cluster import JobFactory, RayCluster
from tiltyard.cluster.worker_pool import AHEAD, WorkerPool, WorkerSlot
from tiltyard.core.games import GameQuit
from tiltyard.core.steps import Actions, Report, Sampler
from tiltyard.envs.commands import CommandQueue
from tiltyard.learn.policy import Policy, Weights
from tiltyard.training.acting import Played
from tiltyard.training.context import Context
from tiltyard.training.ray import lag, messages, worker
from tiltyard.training.ray.stepping import SteppedGames
from tiltyard.training.trainer import Trainer
from tiltyard.wire.channels import SideChannel

log = logging.getLogger(__name__)

_RESTARTS_IN_A_WORKER = 16  # of each of its games, which the worker counts from 0


class RayCollector:
    """A `Collector` whose games are played by Ray workers.

    A worker gets a new request only when one of its batches is received, so a slow learner holds it
    back.
    """

    def __init__(
        self,
        cluster: RayCluster,
        context: Context,
        side_channels: Sequence[SideChannel],
        factory: Callable[[range], JobFactory],
    ) -> None:
        env = context.options.env_settings
        self._cluster = cluster
        self._context = context
        self._pool = WorkerPool(cluster, env, factory, self._note_restart)
        self._commands = CommandQueue(env.num_envs, side_channels)
        self._lags = lag.Lags()
        self._trainers: Mapping[str, Trainer] = {}
        self._objects: dict[Policy, tuple[Weights, int]] = {}  # the latest weights, and their id
        self._parameters: Mapping[str, Sampler] = {}
        self._lesson = 0
        self._numbers = count()
        self._generations: dict[WorkerSlot, int] = {}
        self._restarts = Counter[int]()  # of its workers, by game
        self._reset_reports: list[Report] = []  # for games whose episodes under way will never end
        self._taken: tuple[WorkerSlot, messages.RolloutBatch] | None = None
        self._quit = False
        self.games = SteppedGames(self, env.num_envs)

    def receive(self) -> list[Report]:
        if self._reset_reports and not self._quit:
            return self._reset_reports
        slot, reports = self.next_reply()
        if slot and not reports:
            self._send_requests(slot)
        return reports

    def next_reply(self) -> tuple[WorkerSlot | None, list[Report]]:
        """The worker that has replied, if any has, and its reports that are not void."""
        if self._quit:
            raise GameQuit
        reply = self._pool.poll()
        if not reply:
            return None, []
        return reply.slot, self._take(reply.slot, pickle.loads(reply.data)) if reply.data else []

    def request_step(self, slot: WorkerSlot, actions: Mapping[int, Mapping[str, Actions]]) -> None:
        self._taken = None
        version, parameters, frames = self._orders(slot)
        request = messages.StepRequest(version, parameters, actions, frames)
        self._cluster.request(slot.worker, request, [])
        slot.pending += 1

    def answer(self, reports: Sequence[Report], trainers: Mapping[str, Trainer]) -> list[Played]:
        self._trainers = trainers
        if not self._taken:
            self._reset_reports = []
            return [Played(report, {}) for report in reports]
        slot, batch = self._taken
        self._taken = None
        self._send_requests(slot)
        # Or one lesson's last episodes, still on their way, could pass the next lesson too.
        self._context.curriculum.counts_episodes = batch.version.lesson == self._lesson
        where = self._cluster.name(slot.node or "")
        for key in batch.roles:
            self._lags.record(batch, key, trainers[key], len(self._pool.slots), where)
        for key, entropies in batch.entropies.items():
            trainers[key].summaries.entropies.append(entropies)
        return batch.played

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        self._parameters = parameters
        self._lesson += 1
        if reset:
            for slot in self._pool.slots:
                self._reset_games(slot)

    def summary(self) -> str | None:
        return self._lags.summary()

    def _take(self, slot: WorkerSlot, batch: messages.RolloutBatch) -> list[Report]:
        for level, text in batch.logs:
            log.log(level, "On %s: %s", self._cluster.name(slot.node or ""), text)
        self._commands.router.incoming(batch.messages)
        self._quit = batch.quit
        self._pool.note_reply(slot, playing=any(each.choices for each in batch.played))
        if batch.version.generation != self._generations.get(slot):
            return []
        reports = [*(each.report for each in batch.played), *batch.held]
        self._taken = (slot, batch) if reports else None
        return reports

    def _note_restart(self, slot: WorkerSlot) -> None:
        restarts = self._restarts_of(slot) + 1
        for game in slot.games:
            self._restarts[game] = restarts
        self.games.lost.update(slot.games)
        self._reset_games(slot)

    def _restarts_of(self, slot: WorkerSlot) -> int:
        return max(self._restarts[game] for game in slot.games)

    def _reset_games(self, slot: WorkerSlot) -> None:
        if self._generations.pop(slot, None) is not None:
            self._reset_reports += [Report({}, game=game, after_reset=True) for game in slot.games]

    def _orders(self, slot: WorkerSlot) -> tuple[messages.Version, dict[str, Sampler], bytes]:
        """What every kind of request begins with. The bytes are for the user's side channels."""
        # The worker passes one copy on to all its games.
        frames = max(map(self._commands.take_messages, slot.games), key=len)
        if slot not in self._generations:
            self._generations[slot] = next(self._numbers)
        version = messages.Version(self._generations[slot], self._lesson)
        restarts = _RESTARTS_IN_A_WORKER * self._restarts_of(slot)
        parameters = {name: each.for_copy(0, restarts) for name, each in self._parameters.items()}
        return version, parameters, frames

    def _send_requests(self, slot: WorkerSlot) -> None:
        version, parameters, frames = self._orders(slot)
        roles = {key: self._role(key, trainer) for key, trainer in self._trainers.items()}
        objects = sorted({role.object_id for role in roles.values()})
        while slot.pending < AHEAD:
            request = messages.RolloutRequest(version, parameters, roles, frames)
            self._cluster.request(slot.worker, request, objects)
            slot.pending += 1
            frames = b""

    def _role(self, key: str, trainer: Trainer) -> messages.Role:
        policy = trainer.policy_for(key)
        selector = trainer.selector
        weights = policy.weights
        sent, object_id = self._objects.get(policy, (None, 0))
        if sent is not weights:
            if sent:
                self._cluster.drop(object_id)
            leaves = list(map(np.asarray, jax.tree.leaves(weights.actor)))
            packed = messages.PolicyWeights(
                trainer.spec, trainer.settings, leaves, weights.scalings
            )
            object_id = self._cluster.put(pickle.dumps(packed, pickle.HIGHEST_PROTOCOL))
            self._objects[policy] = weights, object_id
        share = selector.ez_greedy.share(trainer.step) if selector.ez_greedy else 0.0
        quota = lag.quota(trainer, len(self._pool.slots))
        return messages.Role(object_id, policy is selector.own, trainer.updates, share, quota)


def open_collector(
    cluster: RayCluster, context: Context, side_channels: Sequence[SideChannel]
) -> RayCollector:
    """Upload the files that the games and networks need, and return the collector."""
    options = context.options
    networks = {
        str(i): each.network_settings.model_dump() for i, each in enumerate(options.configured)
    }
    results = Path(options.checkpoint_settings.results_dir).expanduser()
    named_files = {"env_path": options.env_settings.env_path} | networks
    bundle = file_bundle.pack(named_files, results, cluster)
    logs = str(context.folder.logs.absolute())
    ids = [each.channel_id for each in side_channels]

    def factory(games: range) -> JobFactory:
        return partial(worker.start, options, games, bundle, logs, ids)

    return RayCollector(cluster, context, side_channels, factory)
