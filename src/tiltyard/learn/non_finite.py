"""Keeping numbers that are not finite out of learning, and saying where they came from."""

import logging
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.errors import GameError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Bools, Source, Steps
from tiltyard.learn.agent_tracker import Choices
from tiltyard.learn.recurrent_states import forget_game

log = logging.getLogger(__name__)

_REVIEWED = 20  # steps that drop an episode, after which most episodes must have ended well
_MOST_IN_A_ROW, _FORGIVEN = 1000, 10  # faulty steps of one game; of them, for each finite one
_RECOVERED = 1000  # finite decisions, after which an episode that does not end counts as a new one

Decided = tuple[Steps, Choices]


class Filtered(NamedTuple):
    """What is left of a report."""

    dropped: list[int]  # the agents whose episodes so far are void
    terminals: Steps | None
    decided: Decided | None


class NonFiniteFilter:
    """Of one behavior. From a faulty record on, an agent is ignored until its episode ends."""

    def __init__(self, behavior: str, spec: BehaviorSpec) -> None:
        self._behavior = behavior
        self._spec = spec
        self._floats = [i for i, sensor in enumerate(spec.observations) if not sensor.as_bytes]
        self._ignored = defaultdict[Source, dict[int, int]](dict)  # with their finite decisions
        self._streaks = Counter[Source]()
        self._faulty_steps = 0  # that dropped an episode
        self._dropped = 0  # episodes
        self._recently_dropped = self._recently_ended = 0  # episodes since the last review

    def clear(self, game: int) -> None:
        forget_game(self._ignored, game)

    def filter(self, source: Source, terminals: Steps | None, decided: Decided | None) -> Filtered:
        """Takes all that one report holds for one team."""
        ignored = self._ignored[source]
        finite = not terminals or self._is_finite(terminals)
        if finite and decided:
            finite = self._is_finite(decided[0]) and all_finite(decided[1].log_prob)
        if finite and self._streaks[source]:
            self._streaks[source] = max(self._streaks[source] - _FORGIVEN, 0)
        if finite and not ignored:
            self._recently_ended += len(terminals.agent) if terminals else 0
            return Filtered([], terminals, decided)

        dropped, faults = [], []
        ending = set(terminals.agent.tolist()) if terminals else set()
        if terminals:
            faulty = self._faulty(terminals)
            keep = ~faulty & ~np.isin(terminals.agent, list(ignored))
            dropped += [a for a in terminals.agent[faulty].tolist() if a not in ignored]
            self._recently_ended += int(keep.sum())
            for agent in ending:
                ignored.pop(agent, None)
            faults += [self._describe(terminals, row) for row in np.flatnonzero(faulty)[:1]]
            terminals = terminals.only(keep) if keep.any() else None
        episodes = len(dropped)
        if decided:
            steps, choices = decided
            faulty = self._faulty(steps) | _not_finite(choices.log_prob)
            for agent, is_faulty in zip(steps.agent.tolist(), faulty.tolist(), strict=True):
                if is_faulty and agent not in ignored:
                    episodes += 1
                    if agent not in ending:  # otherwise its episode only begins here
                        dropped.append(agent)
                if is_faulty or agent in ignored:
                    ignored[agent] = 0 if is_faulty else ignored[agent] + 1
                    if ignored[agent] > _RECOVERED:
                        del ignored[agent]
            faults += [self._describe(steps, row) for row in np.flatnonzero(faulty)[:1]]
            keep = ~np.isin(steps.agent, list(ignored))
            kept = steps.only(keep), Choices(*(column[keep] for column in choices))
            decided = kept if keep.any() else None
        if faults:
            self._warn_or_stop(source, faults[0], episodes)
        return Filtered(dropped, terminals, decided)

    def _warn_or_stop(self, source: Source, fault: str, episodes: int) -> None:
        self._streaks[source] += 1
        self._dropped += episodes
        self._recently_dropped += episodes
        self._faulty_steps += bool(episodes)
        review = episodes and self._faulty_steps % _REVIEWED == 0
        mostly_dropped = self._recently_dropped > self._recently_ended
        if self._streaks[source] >= _MOST_IN_A_ROW or (review and mostly_dropped):
            raise GameError(
                f"{fault} This keeps happening, so training stops. Fix the game, then go on with "
                "--resume."
            )
        if review:
            self._recently_dropped = self._recently_ended = 0
        if episodes and should_warn(self._faulty_steps):
            log.warning("%s That episode is dropped (%d so far).", fault, self._dropped)

    def _is_finite(self, steps: Steps) -> bool:
        columns = steps.reward, steps.group_reward, *(steps.obs[i] for i in self._floats)
        return all(map(all_finite, columns))

    def _faulty(self, steps: Steps) -> Bools:
        columns = steps.reward, steps.group_reward, *(steps.obs[i] for i in self._floats)
        result: Bools = np.logical_or.reduce([_not_finite(column) for column in columns])
        return result

    def _describe(self, steps: Steps, row: int) -> str:
        who = f"Agent {steps.agent[row]} of '{self._behavior}'"
        for sensor, column in zip(self._spec.observations, steps.obs, strict=True):
            for index in np.argwhere(~np.isfinite(column[row]))[:1].tolist():
                value = column[row, *index]
                return f"{who} observed {value} at index {index} of sensor '{sensor.name}'."
        for kind, column in [("reward", steps.reward), ("group reward", steps.group_reward)]:
            if not np.isfinite(column[row]):
                return f"{who} was given the {kind} {column[row]}."
        largest = max(np.abs(column[row]).max(initial=0) for column in steps.obs)
        return f"{who} observed values as large as {largest:.3g}, on which the policy overflows."


def should_warn(times: int) -> bool:
    """Of something that has happened so many times: the first few, and then ever more rarely."""
    return times <= 3 or times.bit_count() == 1


def all_finite(values: NDArray[Any]) -> bool:
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)  # quicker than `all`


def _not_finite(column: NDArray[Any]) -> Bools:
    result: Bools = np.count_nonzero(~np.isfinite(column).reshape(len(column), -1), axis=1) > 0
    return result
