"""`fill_idle_time`: learning for as long as the game takes, and never making it wait."""

import threading
from collections.abc import Iterator
from typing import Any

from tiltyard.core.steps import Ints
from tiltyard.learn.agent_tracker import Records
from tiltyard.learn.algorithms.auto.algorithm import Auto
from tiltyard.learn.learner import Learner, Update
from tiltyard.learn.optimization import Stats

MOST_UPDATES = 4  # for each step, so that a paused game is not learned by heart


class IdleTimeLearner(Learner):
    """One long task does update after update. The game's thread takes up the newest."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._news = threading.Condition()  # guards the replay buffer, and what follows
        self._step, self._allowance, self._ending = 0, 0, False
        self._newest: Update | None = None

    def add(self, records: Records) -> None:
        with self._news:
            super().add(records)
            self._allowance += MOST_UPDATES * int((records.age > 0).sum())

    def discard(self, slots: Ints) -> None:
        with self._news:
            super().discard(slots)

    def learn(self, step: int) -> Iterator[Stats]:
        self._running = self._running or self._thread.submit(self._fill)
        if self._running.done():
            self._running.result()  # its error
        with self._news:
            self._step, newest, self._newest = step, self._newest, None
            self._news.notify()
        if newest:
            stats = self._adopt(newest)
            self._rescale()
            self._policy.use(self.weights)
            yield stats

    def finish(self) -> Stats:
        with self._news:
            self._ending = True
            self._news.notify()
        return super().finish()

    def _fill(self) -> Update:
        algorithm, update = self.algorithm, (self.state, Stats())
        assert isinstance(algorithm, Auto)
        while True:
            with self._news:
                if self._ending:
                    return update
                if self._allowance <= 0 or not (job := algorithm.draw(self._sampling)):
                    self._news.wait()
                    continue
                self._allowance -= len(job.batches)
                context = self._context(self._step)
            update = self._updater.update(update[0], job, context)
            with self._news:
                self._newest = update
