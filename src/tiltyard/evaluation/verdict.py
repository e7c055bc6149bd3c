"""Whether a behavior has solved its game, is still improving, or is stuck. See docs/verdict.md."""

from typing import NamedTuple

import numpy as np

from tiltyard.core.result import Verdict
from tiltyard.metrics.learning_curve import LearningCurve, Sample

_LEAST_EPISODES = 10  # in each third of the run
_TOLERANCE = 0.05  # a change that is this share of all progress counts as none
_LEVEL = 0.6  # of that tolerance, for a run to end
# Shares of the way from untrained to its own best episodes.
_AT_THE_TOP, _NEAR_THE_TOP, _GOOD = 0.97, 0.9, 0.5
_CONSISTENT = 0.8  # a share of the way from the lowest return of all to the highest
_TOP_QUANTILE = 0.98
_IDLE_TIMEOUTS = 0.8  # a share of the latest episodes


class Evidence(NamedTuple):
    """What a learning curve shows at one step."""

    untrained: Sample
    earlier: Sample  # the middle third of the run
    recent: Sample  # the last third
    last_rise: Sample  # within the last third, from its first half to its second
    top: float  # the return of its best episodes, lately
    is_consistent: bool  # nearly all episodes are as good as any has ever been
    is_idle: bool  # it runs out of time, and earns the same nothing each time

    @classmethod
    def of(cls, curve: LearningCurve, step: int) -> "Evidence | None":
        """None if too few episodes have ended."""
        earlier = curve.between(1 / 3, 2 / 3, step)
        recent = curve.between(2 / 3, 1, step)
        if min(earlier.episodes, recent.episodes, len(curve.latest)) < _LEAST_EPISODES:
            return None
        median, top = np.quantile(curve.latest, [0.5, _TOP_QUANTILE]).tolist()
        times_out = np.mean(curve.timeouts) >= _IDLE_TIMEOUTS
        span = curve.highest - curve.lowest
        return cls(
            untrained=curve.untrained,
            earlier=earlier,
            recent=recent,
            last_rise=curve.between(5 / 6, 1, step).less(curve.between(2 / 3, 5 / 6, step)),
            top=top,
            is_consistent=recent.mean - curve.lowest > _CONSISTENT * span > 0,
            is_idle=bool(times_out and top <= 0 and np.isclose(top, median)),
        )

    @property
    def rise(self) -> Sample:
        return self.recent.less(self.earlier)

    @property
    def tolerance(self) -> float:
        return _TOLERANCE * abs(max(self.top, self.recent.mean) - self.untrained.mean)

    @property
    def has_learned(self) -> bool:
        gain = self.recent.less(self.untrained)
        return gain.mean > 3 * gain.error

    @property
    def is_good(self) -> bool:
        """An easy game is learned within the first episodes, and so shows no gain over them."""
        return not self.is_idle and (
            self.is_consistent or (self.has_learned and self._has_come(_GOOD))
        )

    @property
    def has_skill(self) -> bool:
        return self.has_learned or self.is_good

    @property
    def is_rising(self) -> bool:
        has_arrived = self.is_near_the_top and self.last_rise.mean <= self.tolerance / 2
        return self.rise.mean > max(self.tolerance, 2 * self.rise.error) and not has_arrived

    @property
    def is_level(self) -> bool:
        """Noise must not pass for a plateau, so this needs more than not being `is_rising`."""
        return abs(self.rise.mean) + self.rise.error <= _LEVEL * self.tolerance

    @property
    def is_below_its_best(self) -> bool:
        """It has learned, and is well below its best episodes."""
        return self.has_learned and not self.is_near_the_top

    @property
    def is_near_the_top(self) -> bool:
        return self._has_come(_NEAR_THE_TOP)

    @property
    def is_at_the_top(self) -> bool:
        return self._has_come(_AT_THE_TOP)

    def with_mean(self, played: float) -> "Evidence":
        """With the return of a model that has played without exploring."""
        return self._replace(recent=self.recent._replace(mean=played))

    def _has_come(self, share: float) -> bool:
        start = self.untrained.mean
        return self.recent.mean - start >= share * (self.top - start)


def verdict(
    evidence: Evidence | None,
    *,
    played: float | None,
    reached_target: bool | None,
    had_time: bool,
    has_converged: bool,
    explores: bool,
) -> Verdict:
    """`played` is the model's mean return without exploration, if that is known.

    `reached_target` is None without a target. `had_time` is whether learning could have shown.
    `explores` is whether training adds random actions that the model does not take.
    """
    if reached_target:
        return "solved"
    if evidence is None:
        return "unclear"
    if evidence.is_rising and not has_converged:
        return "still improving"
    if played is not None and evidence.has_learned:
        evidence = evidence.with_mean(played)
    if reached_target is None and evidence.is_good:
        return "solved"
    is_in_doubt = explores and played is None and evidence.has_skill
    return "stuck" if had_time and not is_in_doubt else "unclear"
