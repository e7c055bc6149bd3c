"""The games of a cluster, played one step at a time from the trainer's machine.

Trials and tournaments use this. Each step costs a message each way, which is too slow for training.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tiltyard.cluster.worker_pool import WorkerSlot
from tiltyard.core.steps import Actions, Report, Sampler

if TYPE_CHECKING:
    from tiltyard.training.ray.collector import RayCollector


class SteppedGames:
    """`Games`, of which the first `configure` must reset."""

    def __init__(self, collector: "RayCollector", count: int) -> None:
        self._collector = collector
        self.count = count
        self.lost: set[int] = set()  # games whose worker has gone since the last reset
        self._slot: WorkerSlot | None = None  # whose reports were received last
        self._unanswered: set[int] = set()
        self._answers: dict[int, Mapping[str, Actions]] = {}

    def receive(self) -> list[Report]:
        if self.lost:  # so that nobody waits for their episodes
            self._slot = None
            reports = [Report({}, game=game, after_reset=True) for game in self.lost]
            self.lost.clear()
        else:
            self._slot, reports = self._collector.next_reply()
        self._unanswered = {report.game for report in reports}
        self._answers = {}
        self._step_if_answered()
        return reports

    def send(self, game: int, actions: Mapping[str, Actions]) -> None:
        self._answers[game] = actions
        self._unanswered.remove(game)
        self._step_if_answered()

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        if reset:
            self.lost.clear()
        self._collector.configure(parameters, reset)

    def close(self) -> None:
        """The games end with the cluster."""

    def _step_if_answered(self) -> None:
        if self._slot and not (self._unanswered or self._slot.pending):
            self._collector.request_step(self._slot, self._answers)
