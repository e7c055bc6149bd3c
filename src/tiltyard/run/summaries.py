"""One behavior's statistics, and their summary every `summary_freq` steps."""

import logging
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import yaml
from numpy.typing import NDArray

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.steps import Aggregation, Floats, Ints
from tiltyard.learn.update import SKIPPED, reward_tag
from tiltyard.run.context import Context
from tiltyard.run.stats import ELO, GROUP_REWARD, LENGTH, LESSON, REWARD, Period, RecentReward
from tiltyard.run.tensorboard import Board

log = logging.getLogger(__name__)


class Summaries:
    def __init__(self, name: str, settings: BehaviorSettings, context: Context, step: int) -> None:
        self._name, self._settings, self._context = name, settings, context
        self._first_step, self._every = step, settings.summary_freq
        self.next_step = (step // self._every + 1) * self._every
        self._listener = partial(context.writers.add, name) if context.writers else None
        self.period = Period(self._listener)
        self.entropies: list[Floats] = []  # of the decisions not yet in `period`
        self.recent = RecentReward(self._every)
        in_groups = settings.trainer_type == "poca"
        self.shown = RecentReward(self._every) if in_groups else self.recent  # with the group's
        self._since_update = Period()
        self._board: Board | None = None

    @property
    def reward_since_update(self) -> float | None:
        return self._since_update[REWARD].value if self._since_update else None

    @property
    def mean_group_reward(self) -> float | None:
        own, both = self.recent.mean, self.shown.mean
        return None if self.shown is self.recent or own is None or both is None else both - own

    def open(self) -> None:
        self._context.writers.introduce(self._name, self._settings)
        if not self._context.folder.read_only:
            text = yaml.safe_dump(self._settings.model_dump(mode="json"), sort_keys=False)
            self._board = Board(self._context.folder.behavior(self._name), self._first_step, text)

    def tally_entropies(self) -> None:
        if self.entropies:
            self.period.add("Policy/Entropy", np.concatenate(self.entropies))
            self.entropies.clear()

    def add_episodes(
        self, step: int, own: NDArray[np.float64], group: NDArray[np.float64], decisions: Ints
    ) -> None:
        self.period.add(REWARD, own, Aggregation.HISTOGRAM)
        self.period.add(LENGTH, decisions - 1)  # as ML-Agents counts
        if extrinsic := self._settings.reward_signals.extrinsic:
            self.period.add(reward_tag("extrinsic"), extrinsic.strength * (own + group))
        self._since_update.add(REWARD, own)
        self.recent.add(step, own)
        if self.shown is not self.recent:
            self.period.add(GROUP_REWARD, group, Aggregation.HISTOGRAM)
            self.shown.add(step, own + group)

    def add_update(self, stats: Mapping[str, float]) -> None:
        for tag, value in stats.items():
            self.period.add(tag, value, Aggregation.SUM if tag == SKIPPED else Aggregation.AVERAGE)
        if stats:
            self._since_update.clear()

    def write(
        self, step: int, values: Callable[[], Mapping[str, float]] | None, elo: float | None
    ) -> None:
        """While training, `values` gives the critic's estimates, in case no update has."""
        step -= step % self._every
        period, self.period, self.next_step = (
            self.period,
            Period(self._listener),
            step + self._every,
        )
        if values and "Losses/Value Loss" not in period:
            for tag, value in values().items():
                period.add(tag, value)
        for tag in map(reward_tag, self._settings.reward_signals.active.keys() - {"extrinsic"}):
            if (each_step := period.pop(tag, None)) and LENGTH in period:
                period.add(tag, each_step.value * (period[LENGTH].value + 1))  # for each episode
        if elo is not None:
            period.add(ELO, elo)
        for parameter, lesson in self._context.curriculum.lessons.items():
            period.add(f"{LESSON}/{parameter}", lesson)
        if self._board:
            self._board.write(step, period)
        self._context.writers.write(self._name, period, step)
        self._context.timers.record(self._name, step, period)

        outcome = "No episode was completed since last summary"
        if rewards := period.get(REWARD):
            second = f"Std of Reward: {np.std(rewards.values) if rewards.values else 0.0:.3f}"
            if group := period.get(GROUP_REWARD):
                second = f"Mean Group Reward: {group.value:.3f}"
            outcome = f"Mean Reward: {rewards.value:.3f}. {second}"
        log.info(
            "%s. Step: %d. Time Elapsed: %.3f s. %s. %s.%s",
            *(self._name, step, self._context.timers.elapsed, outcome),
            "Training" if values else "Not Training",
            "" if elo is None else f" ELO: {elo:.3f}.",
            extra={"summary": True},
        )

    def write_apart(self, step: int, values: Mapping[str, float]) -> None:
        """Figures that belong to one step, and not to a period."""
        period = Period(self._listener)
        for tag, value in values.items():
            period.add(tag, value)
        if self._board:
            self._board.write(step, period)
        self._context.writers.write(self._name, period, step)

    def close(self) -> None:
        if self._board:
            self._board.close()
