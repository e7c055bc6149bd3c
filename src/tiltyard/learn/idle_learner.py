"""`fill_idle_time`: learning for as long as the game takes, and never making it wait."""

import threading
from typing import Any

from tiltyard.core.steps import Ints
from tiltyard.learn.agent_tracker import Records
from tiltyard.learn.learner import Learner, UpdateResult
from tiltyard.learn.optimization import Stats

MOST_UPDATES = 4  # for each step, so that the steps of a paused game are not overfitted


class IdleTimeLearner(Learner):
    """Its thread runs one update after another. The game's thread takes the newest result."""

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self._changed = threading.Condition()  # guards the replay buffer, and the fields below
        self._step = 0
        self._allowance = 0  # of gradient steps
        self._ending = False
        self._newest: UpdateResult | None = None

    def add(self, records: Records) -> None:
        with self._changed:
            super().add(records)
            self._allowance += MOST_UPDATES * int((records.age > 0).sum())

    def discard(self, slots: Ints) -> None:
        with self._changed:
            super().discard(slots)

    def forget_rewards(self, keep: int) -> None:
        with self._changed:
            self.algorithm.forget_rewards(keep, self.state.train_state)

    def update(self, step: int) -> list[Stats]:
        self._running = self._running or self._thread.submit(self._update_until_the_end)
        if self._running.done():
            self._running.result()  # raises its error
        with self._changed:
            self._step = step
            newest, self._newest = self._newest, None
            self._changed.notify()
        if not newest:
            return []
        stats = self._apply(newest)
        self._use_latest_normalizers()
        self.policy.use(self.acting_weights)
        return [stats]

    def finish(self) -> Stats:
        with self._changed:
            self._ending = True
            self._changed.notify()
        return super().finish()

    def _update_until_the_end(self) -> UpdateResult:
        state, stats = self.state, Stats()
        while True:
            with self._changed:
                if self._ending:
                    return state, stats
                job = self._allowance > 0 and self.algorithm.sample_update(self.generators.sampling)
                if not job:
                    self._changed.wait()
                    continue
                self._allowance -= len(job.batches)
                context = self._context(self._step)
            state, stats = self._updater.update(state, job, context)
            with self._changed:
                self._newest = state, stats
