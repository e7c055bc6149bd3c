"""One behavior's statistics, and their summary every `summary_freq` steps."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import NDArray

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.result import Summary
from tiltyard.core.steps import Aggregation, Bools, Floats, Ints, Stat
from tiltyard.core.tags import TERM
from tiltyard.learn.update import SKIPPED, reward_tag
from tiltyard.metrics.callbacks import Callbacks
from tiltyard.metrics.game_stats import RecentStats
from tiltyard.metrics.learning_curve import LearningCurve
from tiltyard.metrics.plugins import PluginWriters
from tiltyard.metrics.returns import EpisodeReturns
from tiltyard.metrics.stats import ELO, GROUP_REWARD, LENGTH, LESSON, REWARD, Period, Trend
from tiltyard.metrics.tensorboard import TensorBoardWriter
from tiltyard.metrics.timers import Timers

log = logging.getLogger(__name__)


class Summaries:
    """Gathers statistics, and writes them to the log, TensorBoard and any plug-ins."""

    def __init__(
        self,
        name: str,
        settings: BehaviorSettings,
        step: int,
        writers: PluginWriters,
        callbacks: Callbacks,
        timers: Timers,
        curve: LearningCurve,
    ) -> None:
        self._name = name
        self._settings = settings
        self._first_step = step
        self._writers = writers
        self._callbacks = callbacks
        self._timers = timers
        self._every = settings.summary_freq
        self.next_step = (step // self._every + 1) * self._every
        self._listener = partial(writers.add, name) if writers else None
        self.period = Period(self._listener)
        self.entropies: list[Floats] = []  # of the decisions not yet in `period`
        # The other trainers take a group's reward as each agent's own.
        self.groups_apart = settings.traits.group_critic
        self.returns = EpisodeReturns(self._every, self.groups_apart)
        self.trend = Trend()
        self.curve = curve
        self.game_stats = RecentStats()
        self._tensorboard: TensorBoardWriter | None = None

    def open(self, folder: Path | None, launch: str) -> None:
        """Without a folder, nothing is written for TensorBoard."""
        self._writers.introduce(self._name, self._settings)
        if folder:
            text = yaml.safe_dump(self._settings.model_dump(mode="json"), sort_keys=False)
            self._tensorboard = TensorBoardWriter(folder, launch, self._first_step, text)

    def add_entropies(self) -> None:
        if self.entropies:
            self.period.add("Policy/Entropy", np.concatenate(self.entropies))
            self.entropies.clear()

    def add_stats(self, stats: Sequence[Stat]) -> None:
        """Those that the game has sent."""
        for tag, value, aggregation in stats:
            self.period.add(tag, value, aggregation)
        self.game_stats.current.add(stats)

    def add_episodes(
        self,
        step: int,
        own: NDArray[np.float64],
        group: NDArray[np.float64],
        decisions: Ints,
        timeouts: Bools,
    ) -> None:
        self.curve.add(step, own + group, timeouts)
        self.game_stats.add_episodes(len(own), float((own + group).sum()))
        self.period.add(REWARD, own if self.groups_apart else own + group, Aggregation.HISTOGRAM)
        self.period.add(LENGTH, np.maximum(decisions - 1, 0))  # as ML-Agents counts
        if extrinsic := self._settings.reward_signals.extrinsic:
            self.period.add(reward_tag("extrinsic"), extrinsic.strength * (own + group))
        if self.groups_apart:
            self.period.add(GROUP_REWARD, group, Aggregation.HISTOGRAM)
        if step >= self.trend.next_step:
            latest = self.returns.latest()
            self.trend.add(step, latest.total if latest else None)

    def add_update(self, stats: Mapping[str, float]) -> None:
        for tag, value in stats.items():
            self.period.add(tag, value, Aggregation.SUM if tag == SKIPPED else Aggregation.AVERAGE)

    def write(
        self,
        step: int,
        values: Callable[[], Mapping[str, float]] | None,
        elo: float | None,
        lessons: Mapping[str, int],
    ) -> None:
        """While training, `values` gives the critic's estimates, in case no update has."""
        step -= step % self._every
        self.next_step = step + self._every
        period, self.period = self.period, Period(self._listener)
        _terms_by_episode(period)
        outcome = self._summarize_episodes(period)
        if values and "Losses/Value Loss" not in period:
            for tag, value in values().items():
                period.add(tag, value)
        for tag in map(reward_tag, self._settings.reward_signals.active.keys() - {"extrinsic"}):
            each_step = period.pop(tag, None)
            if each_step and LENGTH in period:
                period.add(tag, each_step.value * (period[LENGTH].value + 1))  # for each episode
        if elo is not None:
            period.add(ELO, elo)
        for parameter, lesson in lessons.items():
            period.add(f"{LESSON}/{parameter}", lesson)
        self._publish(step, period)
        self._timers.record(self._name, step, period)
        mode = "Training" if values else "Not Training"
        rating = "" if elo is None else f" ELO: {elo:.3f}."
        line = f"Step: {step}. Time Elapsed: {self._timers.elapsed:.3f} s. {outcome}. {mode}."
        log.info("%s. %s%s", self._name, line, rating, extra={"summary": True})

    def _summarize_episodes(self, period: Period) -> str:
        """Replace the plain means, which favour short episodes, and describe the result."""
        if LENGTH not in period:
            return "No episode was completed since last summary"
        mean = self.returns.latest(window=period[LENGTH].count)
        self.returns.prune()
        tags = [REWARD, GROUP_REWARD, LENGTH, reward_tag("extrinsic")]
        if mean is None:
            for tag in tags:
                period.pop(tag, None)
            return "Too few episodes have ended for a mean reward"
        extrinsic = self._settings.reward_signals.extrinsic
        strength = extrinsic.strength if extrinsic else 0
        means = [mean.reward, mean.group_reward, max(mean.length - 1, 0), strength * mean.total]
        for tag, value in zip(tags, means, strict=True):
            if tag in period:
                period[tag].set_mean(value)
        if GROUP_REWARD in period:
            return f"Mean Reward: {mean.reward:.3f}. Mean Group Reward: {mean.group_reward:.3f}"
        return f"Mean Reward: {mean.reward:.3f}. Std of Reward: {mean.std:.3f}"

    def write_at(self, step: int, values: Mapping[str, float]) -> None:
        """Write figures that belong to one step, and not to a period."""
        period = Period(self._listener)
        for tag, value in values.items():
            period.add(tag, value)
        self._publish(step, period)

    def close(self) -> None:
        if self._tensorboard:
            self._tensorboard.close()

    def _publish(self, step: int, period: Period) -> None:
        if self._tensorboard:
            self._tensorboard.write(step, period)
        self._writers.write(self._name, period, step)
        stats = {tag: tally.value for tag, tally in period.items()}
        self._callbacks.add(
            Summary(behavior=self._name, step=step, mean_reward=stats.get(REWARD), stats=stats)
        )


def _terms_by_episode(period: Period) -> None:
    """A term of the reward comes as a sum, because an episode without it may send nothing."""
    episodes = period[LENGTH].count if LENGTH in period else 1
    for tag, tally in period.items():
        if tag.startswith(TERM) and tally.aggregation is Aggregation.SUM:
            tally.total /= episodes
