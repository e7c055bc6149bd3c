"""Noticing that a game gives other rewards than it did before a resume."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tiltyard.core.steps import Floats
from tiltyard.metrics.learning_curve import LearningCurve, Sample
from tiltyard.metrics.returns import LEAST_EPISODES, EpisodeReturns

_MOST_VALUES = 256  # a game with more different rewards is described by their range alone
_LEAST_STEPS = 1000  # before the resume
_WATCHED = 1 / 3  # of those steps. Later, a new reward is more likely one that was newly earned
_CHANCE = 1e-3  # at most, that an unchanged game looks like this
_MARGIN = 0.25  # of the range
_ERRORS, _LEAST_SHIFT = 5, 0.2  # a change of the mean return: in standard errors, and as a share


@dataclass(frozen=True)
class RewardProfile:
    """The rewards of single steps that a game has given. A checkpoint keeps it."""

    steps: int = 0
    values: list[float] = field(default_factory=list)  # all, or only the lowest and the highest
    is_complete: bool = True
    changes: int = 0  # how often the rewards were found to have changed


class RewardWatch:
    """Keeps the profile, and compares the first steps of a resumed run with the `earlier` one.

    `curve` and `step` are those of the same save.
    """

    def __init__(self, earlier: RewardProfile | None, curve: LearningCurve, step: int) -> None:
        self._earlier = earlier = earlier or RewardProfile()
        self._returns: Sample | None = curve.between(0.9, 1, step)
        self._drift = abs(self._returns.mean - curve.between(0.6, 0.8, step).mean)  # by learning
        self._is_watching = earlier.steps >= _LEAST_STEPS and bool(earlier.values)
        self._unseen = Counter[float]()  # in how many calls of `add` each new reward came
        self._steps = earlier.steps
        self._values = set(earlier.values)
        self._is_complete = earlier.is_complete
        self.changes = earlier.changes

    @property
    def profile(self) -> RewardProfile:
        return RewardProfile(self._steps, sorted(self._values), self._is_complete, self.changes)

    def add(self, rewards: Floats, returns: EpisodeReturns | None) -> str | None:
        """Take the rewards of some steps. If they have changed, it says how, and only once."""
        is_listed = self._is_complete
        values = set(rewards.tolist()) if is_listed else {rewards.min(), rewards.max()}
        self._steps += len(rewards)
        self._values.update(map(float, values))
        if len(self._values) > (_MOST_VALUES if is_listed else 2):
            self._values = {min(self._values), max(self._values)}
            self._is_complete = False
        if not self._is_watching:
            return None
        new_steps = self._steps - self._earlier.steps
        self._is_watching = new_steps < _WATCHED * self._earlier.steps
        difference = self._new_reward(rewards, new_steps) or self._new_mean(returns)
        if difference:
            self._is_watching = False
            self._steps = len(rewards)
            self._values = set(rewards.tolist())
            self._is_complete = True
            self.changes += 1
        return difference

    def begin_lesson(self) -> None:
        """A new lesson may bring new rewards, and the trainer has already been told of it."""
        self._is_watching = False

    def _new_reward(self, rewards: Floats, new_steps: int) -> str | None:
        """In an unchanged game, any of a reward's occurrences could as well have come earlier."""
        known = np.array(self._earlier.values)
        values = np.unique(rewards)
        if self._earlier.is_complete:
            values = values[~np.isclose(values[:, None], known, rtol=1e-3).any(1)]
            self._unseen.update(values.tolist())
        else:
            margin = _MARGIN * np.ptp(known)
            values = values[(values < known[0] - margin) | (values > known[-1] + margin)]
            self._unseen.update([0.0] * bool(len(values)))
        count = max(self._unseen.values(), default=0)
        chance = len(known) * (new_steps / self._steps) ** count
        if not len(values) or count < 3 or chance > _CHANCE:
            return None
        value = max(values.tolist(), key=lambda each: (self._unseen[each], abs(each)))
        return f"The game now gives the reward {value:.4g}, which it never did before."

    def _new_mean(self, returns: EpisodeReturns | None) -> str | None:
        """The same policy should earn the same. It is asked once, before learning can matter."""
        before = self._returns
        now = returns.score() if returns and before else None
        if not (before and now):
            return None
        self._returns = None
        spread = max(now.std, before.error * math.sqrt(before.episodes))
        error = math.hypot(spread / math.sqrt(LEAST_EPISODES), before.error)
        least = max(_ERRORS * error, _LEAST_SHIFT * abs(before.mean), 2 * self._drift)
        if before.episodes < LEAST_EPISODES or abs(now.total - before.mean) <= least:
            return None
        return f"The same agent now earns {now.total:.3f} in an episode, and not {before.mean:.3f}."
