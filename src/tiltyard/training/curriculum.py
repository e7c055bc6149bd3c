"""The current environment parameters, and the lessons that change them."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count, starmap
from statistics import fmean
from typing import NamedTuple

from tiltyard.checkpoints.run_state import CurriculumState
from tiltyard.config.parameters import CompletionCriteria, ParameterSettings, sampler
from tiltyard.core.steps import Sampler
from tiltyard.metrics.returns import MeanReturn

log = logging.getLogger(__name__)


Estimator = Callable[[str, int], MeanReturn | None]  # of a behavior, over so many episodes


class Change(NamedTuple):
    """At least one parameter has a new lesson."""

    reset: bool


class _Episode(NamedTuple):
    """Its returns, under the names of their measures."""

    reward: float
    group_reward: float


class Curriculum:
    """The lesson of each parameter, and the episodes that decide when it ends."""

    def __init__(
        self, parameters: Mapping[str, ParameterSettings], seed: int, lessons: Mapping[str, int]
    ) -> None:
        self._plans = {name: parameter.curriculum for name, parameter in parameters.items()}
        self.lessons = {
            name: max(min(lessons.get(name, 0), len(plan) - 1), 0)
            for name, plan in self._plans.items()
        }
        seeds = count(seed)
        self._samplers = {
            name: [sampler(lesson.value, seeds) for lesson in plan]
            for name, plan in self._plans.items()
        }
        self.counts_episodes = True  # False while episodes of an earlier lesson are counted
        self._smoothed: dict[str, float] = {}  # from the first measure of a lesson on
        sizes: dict[str, int] = {}
        for plan in self._plans.values():
            for criteria in filter(None, (lesson.completion_criteria for lesson in plan)):
                longest = sizes.get(criteria.behavior, 1)
                sizes[criteria.behavior] = max(longest, criteria.min_lesson_length)
        self._windows = {behavior: deque[_Episode](maxlen=size) for behavior, size in sizes.items()}
        for name, plan in self._plans.items():
            if len(plan) > 1:
                self._announce(name)

    @property
    def parameters(self) -> dict[str, Sampler]:
        return {name: self._samplers[name][lesson] for name, lesson in self.lessons.items()}

    @property
    def state(self) -> CurriculumState:
        episodes = {name: [(a, b) for a, b in window] for name, window in self._windows.items()}
        smoothed = {name: value for name, value in self._smoothed.items() if value}
        return CurriculumState(dict(self.lessons), smoothed, episodes)

    def restore(self, earlier: CurriculumState) -> None:
        """What was measured before a resume, unless that was in other lessons."""
        if earlier.lessons == self.lessons:
            # A stored 0 stands for no measure yet.
            self._smoothed = {name: value for name, value in earlier.smoothed.items() if value}
            for behavior, window in self._windows.items():
                window.extend(starmap(_Episode, earlier.episodes.get(behavior, ())))

    @property
    def finished(self) -> bool:
        """Every parameter is in its last lesson."""
        return all(lesson == len(self._plans[name]) - 1 for name, lesson in self.lessons.items())

    def watches(self, behavior: str) -> bool:
        return behavior in self._windows

    def add_episodes(self, behavior: str, own: Iterable[float], group: Iterable[float]) -> None:
        if behavior in self._windows and self.counts_episodes:
            self._windows[behavior].extend(map(_Episode, own, group))

    def waiting(self) -> Iterator[tuple[str, CompletionCriteria]]:
        """The present lessons that have another after them: a description, and the criteria."""
        for name, plan in self._plans.items():
            if criteria := self._criteria(name):
                yield f"Lesson '{plan[self.lessons[name]].name}' of '{name}'", criteria

    def advance(
        self, progress: Mapping[str, float], ratings: Mapping[str, float], estimate: Estimator
    ) -> Change | None:
        """Move each parameter on by at most one lesson. The arguments are by behavior."""
        resets = []
        for name in self._plans:
            criteria = self._criteria(name)
            if criteria and self._is_met(name, criteria, progress, ratings, estimate):
                self.lessons[name] += 1
                resets.append(criteria.require_reset)
                self._announce(name)
        if not resets:
            return None
        for window in self._windows.values():
            window.clear()
        self._smoothed.clear()
        return Change(reset=any(resets))

    def _criteria(self, name: str) -> CompletionCriteria | None:
        """What ends the parameter's current lesson. The last lesson never ends."""
        plan = self._plans[name]
        number = self.lessons[name]
        return plan[number].completion_criteria if number < len(plan) - 1 else None

    def _is_met(
        self,
        name: str,
        criteria: CompletionCriteria,
        progress: Mapping[str, float],
        ratings: Mapping[str, float],
        estimate: Estimator,
    ) -> bool:
        window = self._windows[criteria.behavior]
        if criteria.behavior not in progress or len(window) < criteria.min_lesson_length:
            return False
        if criteria.measure == "progress":
            return progress[criteria.behavior] > criteria.threshold
        if criteria.measure == "elo":
            return ratings[criteria.behavior] > criteria.threshold
        if not window:
            return False
        measure = fmean(getattr(episode, criteria.measure) for episode in window)
        if criteria.signal_smoothing:
            measure = 0.25 * self._smoothed.get(name, measure) + 0.75 * measure
            self._smoothed[name] = measure
        if measure <= criteria.threshold:
            return False
        # The episodes that have ended may be only the short ones.
        unbiased = estimate(criteria.behavior, len(window))
        if unbiased is None:
            return False
        if criteria.measure == "reward":
            return unbiased.reward > criteria.threshold
        return unbiased.group_reward > criteria.threshold

    def _announce(self, name: str) -> None:
        lesson, sampler = self._plans[name][self.lessons[name]], self.parameters[name]
        numbers = ", ".join(f"{number:g}" for number in sampler.numbers)
        value = numbers if sampler.kind == "constant" else f"{sampler.kind}({numbers})"
        log.info("Parameter '%s' is in lesson '%s' and has value %s.", name, lesson.name, value)
