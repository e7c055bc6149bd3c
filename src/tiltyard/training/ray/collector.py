"""The trainer's side of its workers: weights go out, and chunks of played steps come in."""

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
from tiltyard.cluster.ray_cluster import Plan, RayCluster
from tiltyard.cluster.worker_pool import AHEAD, WorkerPool, WorkerSlot
from tiltyard.core.games import GameQuit
from tiltyard.core.steps import Report, Sampler
from tiltyard.learn.policy import Policy, Weights
from tiltyard.training.acting import Played
from tiltyard.training.context import Context
from tiltyard.training.ray import lag, worker
from tiltyard.training.ray.messages import Orders, PolicyWeights, Role, RolloutBatch, Stamp
from tiltyard.training.trainer import Trainer
from tiltyard.wire.channels import SideChannel, Switchboard
from tiltyard.wire.framing import frames

log = logging.getLogger(__name__)

_RESTARTS_IN_A_WORKER = 16  # of each of its games, which the worker counts from 0


class RayCollector:
    """A worker gets new orders only as its chunks are taken in, so a slow learner holds it back."""

    def __init__(
        self,
        cluster: RayCluster,
        context: Context,
        side_channels: Sequence[SideChannel],
        plan: Callable[[range], Plan],
    ) -> None:
        self._cluster, self._context = cluster, context
        self._seats = WorkerPool(cluster, context.options.env_settings, plan, self._note_restart)
        self._switchboard, self._lags = Switchboard(side_channels), lag.Lags()
        self._trainers: Mapping[str, Trainer] = {}
        self._objects: dict[Policy, tuple[Weights, int]] = {}
        self._parameters: Mapping[str, Sampler] = {}
        self._lesson, self._numbers = 0, count()
        self._rounds: dict[WorkerSlot, int] = {}
        self._restarts = Counter[int]()  # of its workers, by game
        self._void: list[Report] = []  # for games whose episodes under way will never end
        self._taken: tuple[WorkerSlot, RolloutBatch] | None = None
        self._quit = False

    def receive(self) -> list[Report]:
        if self._quit:
            raise GameQuit
        if self._void:
            return self._void
        if not (reply := self._seats.poll()):
            return []
        seat, data = reply
        if data and (reports := self._take(seat, pickle.loads(data))):
            return reports
        self._ask(seat)
        return []

    def answer(self, reports: Sequence[Report], trainers: Mapping[str, Trainer]) -> list[Played]:
        self._trainers, taken, self._taken = trainers, self._taken, None
        if not taken:
            self._void = []
            return [Played(report, {}) for report in reports]
        seat, chunk = taken
        self._ask(seat)
        # Or one lesson's last episodes, still on their way, could pass the next lesson too.
        self._context.curriculum.listening = chunk.stamp.lesson == self._lesson
        where, workers = self._cluster.name(seat.node or ""), len(self._seats.all)
        for key in chunk.roles:
            self._lags.judge(chunk, key, trainers[key], workers, where)
        for key, entropies in chunk.entropies.items():
            trainers[key].summaries.entropies.append(entropies)
        return chunk.played

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        self._parameters, self._lesson = parameters, self._lesson + 1
        for seat in self._seats.all if reset else ():
            self._start_over(seat)

    def account(self) -> str | None:
        return self._lags.account()

    def _take(self, seat: WorkerSlot, chunk: RolloutBatch) -> list[Report]:
        for level, line in chunk.notes:
            log.log(level, "On %s: %s", self._cluster.name(seat.node or ""), line)
        for channel, payload in chunk.mail:
            self._switchboard.deliver(channel, payload)
        self._quit = chunk.quit
        self._seats.hear(seat, playing=any(each.choices for each in chunk.played))
        if chunk.stamp.round != self._rounds.get(seat):
            return []
        reports = [*(each.report for each in chunk.played), *chunk.held]
        self._taken = (seat, chunk) if reports else None
        return reports

    def _note_restart(self, seat: WorkerSlot) -> None:
        restarts = self._restarts_of(seat) + 1
        for game in seat.games:
            self._restarts[game] = restarts
        self._start_over(seat)

    def _restarts_of(self, seat: WorkerSlot) -> int:
        return max(self._restarts[game] for game in seat.games)

    def _start_over(self, seat: WorkerSlot) -> None:
        if self._rounds.pop(seat, None) is not None:
            self._void += [Report({}, game=game, after_reset=True) for game in seat.games]

    def _ask(self, seat: WorkerSlot) -> None:
        if mail := list(frames(self._switchboard.outgoing())):
            for each in self._seats.all:
                each.outbox += mail
        if seat not in self._rounds:
            self._rounds[seat] = next(self._numbers)
        stamp = Stamp(self._rounds[seat], self._lesson)
        roles = {key: self._role(key, trainer) for key, trainer in self._trainers.items()}
        objects = sorted({role.object_id for role in roles.values()})
        restarts = _RESTARTS_IN_A_WORKER * self._restarts_of(seat)
        parameters = {name: each.for_copy(0, restarts) for name, each in self._parameters.items()}
        while seat.asked < AHEAD:
            self._cluster.ask(seat.worker, Orders(stamp, parameters, roles, seat.outbox), objects)
            seat.asked, seat.outbox = seat.asked + 1, []

    def _role(self, key: str, trainer: Trainer) -> Role:
        policy, selector = trainer.policy_for(key), trainer.selector
        sent, object_id = self._objects.get(policy, (None, 0))
        if sent is not (weights := policy.weights):
            if sent:
                self._cluster.drop(object_id)
            leaves = list(map(np.asarray, jax.tree.leaves(weights.actor)))
            packed = PolicyWeights(trainer.spec, trainer.settings, leaves, weights.scalings)
            object_id = self._cluster.put(pickle.dumps(packed, pickle.HIGHEST_PROTOCOL))
            self._objects[policy] = weights, object_id
        share = selector.ez_greedy.share(trainer.step) if selector.ez_greedy else 0.0
        quota = lag.quota(trainer, len(self._seats.all))
        return Role(object_id, policy is selector.own, trainer.updates, share, quota)


def open_collector(
    cluster: RayCluster, context: Context, side_channels: Sequence[SideChannel]
) -> RayCollector:
    options = context.options
    networks = {
        str(i): each.network_settings.model_dump() for i, each in enumerate(options.configured)
    }
    results = Path(options.checkpoint_settings.results_dir).expanduser()
    packed = file_bundle.pack(
        {"env_path": options.env_settings.env_path} | networks, results, cluster
    )
    logs, ids = str(context.folder.logs.absolute()), [each.channel_id for each in side_channels]
    return RayCollector(
        cluster,
        context,
        side_channels,
        lambda games: partial(worker.start, options, games, packed, logs, ids),
    )
