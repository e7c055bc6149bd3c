"""One behavior's statistics, and their summary every `summary_freq` steps."""

import logging
from collections.abc import Callable, Mapping

import numpy as np
import yaml
from numpy.typing import NDArray

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.steps import Aggregation, Floats, Ints
from tiltyard.run.context import Context
from tiltyard.run.stats import REWARD, Period, RecentReward
from tiltyard.run.tensorboard import Board

log = logging.getLogger(__name__)


class Summaries:
    def __init__(self, name: str, settings: BehaviorSettings, context: Context, step: int) -> None:
        self._name, self._settings, self._context = name, settings, context
        self._first_step, self._every = step, settings.summary_freq
        self.next_step = (step // self._every + 1) * self._every
        self.period = Period()
        self.entropies: list[Floats] = []  # of the decisions not yet in `period`
        self.recent = RecentReward(self._every)
        self._since_update = Period()
        self._board: Board | None = None

    @property
    def reward_since_update(self) -> float | None:
        return self._since_update[REWARD].value if self._since_update else None

    def open(self) -> None:
        if not self._context.folder.read_only:
            text = yaml.safe_dump(self._settings.model_dump(mode="json"), sort_keys=False)
            self._board = Board(self._context.folder.behavior(self._name), self._first_step, text)

    def tally_entropies(self) -> None:
        if self.entropies:
            self.period.add("Policy/Entropy", np.concatenate(self.entropies))
            self.entropies.clear()

    def add_episodes(self, step: int, returns: NDArray[np.float64], decisions: Ints) -> None:
        self.period.add(REWARD, returns, Aggregation.HISTOGRAM)
        self.period.add("Environment/Episode Length", decisions - 1)  # as ML-Agents counts
        if extrinsic := self._settings.reward_signals.extrinsic:
            self.period.add("Policy/Extrinsic Reward", extrinsic.strength * returns)
        self._since_update.add(REWARD, returns)
        self.recent.add(step, returns)

    def add_update(self, stats: Mapping[str, float]) -> None:
        for tag, value in stats.items():
            self.period.add(tag, value)
        if stats:
            self._since_update.clear()

    def write(self, step: int, training: bool, values: Callable[[], Mapping[str, float]]) -> None:
        """`values` gives the critic's estimates, for a period in which no update reported them."""
        step -= step % self._every
        period, self.period, self.next_step = self.period, Period(), step + self._every
        if training and "Losses/Value Loss" not in period:
            for tag, value in values().items():
                period.add(tag, value)
        for parameter, lesson in self._context.curriculum.lessons.items():
            period.add(f"Environment/Lesson Number/{parameter}", lesson)
        if self._board:
            self._board.write(step, period)
        self._context.timers.record(self._name, step, period)

        outcome = "No episode was completed since last summary"
        if rewards := period.get(REWARD):
            spread = np.std(rewards.values) if rewards.values else 0.0
            outcome = f"Mean Reward: {rewards.value:.3f}. Std of Reward: {spread:.3f}"
        log.info(
            "%s. Step: %d. Time Elapsed: %.3f s. %s. %s.",
            *(self._name, step, self._context.timers.elapsed, outcome),
            "Training" if training else "Not Training",
            extra={"summary": True},
        )

    def close(self) -> None:
        if self._board:
            self._board.close()
