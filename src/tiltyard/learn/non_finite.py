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
from tiltyard.training.checks import worth_saying

log = logging.getLogger(__name__)

_REVIEWED = 20  # steps that drop an episode, after which most episodes must have ended well
_MOST_IN_A_ROW, _FORGIVEN = 1000, 10  # faulty steps of one game; of them, for each sound one
_RECOVERED = 1000  # sound decisions, after which an episode that does not end counts as a new one

Decided = tuple[Steps, Choices]


class Filtered(NamedTuple):
    dropped: list[int]  # the agents whose episodes so far are void
    terminals: Steps | None
    decided: Decided | None


class NonFiniteFilter:
    """Of one behavior. From a faulty record on, an agent is ignored until its episode ends."""

    def __init__(self, behavior: str, spec: BehaviorSpec) -> None:
        self._behavior, self._spec = behavior, spec
        self._floats = [i for i, sensor in enumerate(spec.observations) if not sensor.as_bytes]
        self._ignored = defaultdict[Source, dict[int, int]](dict)  # with their sound decisions
        self._streaks = Counter[Source]()
        self._occasions = self._total = self._lost = self._ended = 0

    def clear(self, game: int) -> None:
        for source in [source for source in self._ignored if source[0] == game]:
            del self._ignored[source]

    def sift(self, source: Source, terminals: Steps | None, decided: Decided | None) -> Filtered:
        """All that one report holds for one team."""
        ignored = self._ignored[source]
        sound = (not terminals or self._is_sound(terminals)) and (
            not decided or (self._is_sound(decided[0]) and all_finite(decided[1].log_prob))
        )
        if sound and self._streaks[source]:
            self._streaks[source] = max(self._streaks[source] - _FORGIVEN, 0)
        if sound and not ignored:
            self._ended += len(terminals.agent) if terminals else 0
            return Filtered([], terminals, decided)

        dropped, faults, lost = [], [], self._total
        ending = set(terminals.agent.tolist()) if terminals else set()
        if terminals:
            faulty = self._faulty(terminals)
            keep = ~faulty & ~np.isin(terminals.agent, list(ignored))
            dropped += [a for a in terminals.agent[faulty].tolist() if a not in ignored]
            self._total, self._ended = self._total + len(dropped), self._ended + int(keep.sum())
            for agent in ending:
                ignored.pop(agent, None)
            faults += [self._describe(terminals, row) for row in np.flatnonzero(faulty)[:1]]
            terminals = terminals.only(keep) if keep.any() else None
        if decided:
            steps, choices = decided
            faulty = self._faulty(steps) | _not_finite(choices.log_prob)
            for agent, is_faulty in zip(steps.agent.tolist(), faulty.tolist(), strict=True):
                if is_faulty and agent not in ignored:
                    self._total += 1
                    dropped += [agent] * (agent not in ending)  # or its episode only begins here
                if is_faulty or agent in ignored:
                    ignored[agent] = 0 if is_faulty else ignored[agent] + 1
                    if ignored[agent] > _RECOVERED:
                        del ignored[agent]
            faults += [self._describe(steps, row) for row in np.flatnonzero(faulty)[:1]]
            keep = ~np.isin(steps.agent, list(ignored))
            kept = steps.only(keep), Choices(*(column[keep] for column in choices))
            decided = kept if keep.any() else None
        if faults:
            self._judge(source, faults[0], self._total - lost)
        return Filtered(dropped, terminals, decided)

    def _judge(self, source: Source, fault: str, lost: int) -> None:
        self._streaks[source] += 1
        self._lost, self._occasions = self._lost + lost, self._occasions + bool(lost)
        reviewed = lost and self._occasions % _REVIEWED == 0
        if self._streaks[source] >= _MOST_IN_A_ROW or (reviewed and self._lost > self._ended):
            raise GameError(
                f"{fault} This keeps happening, so training stops. Fix the game, then go on with "
                "--resume."
            )
        if reviewed:
            self._lost = self._ended = 0
        if lost and worth_saying(self._occasions):
            log.warning("%s That episode is dropped (%d so far).", fault, self._total)

    def _is_sound(self, steps: Steps) -> bool:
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


def all_finite(values: NDArray[Any]) -> bool:
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)  # quicker than `all`


def _not_finite(column: NDArray[Any]) -> Bools:
    result: Bools = np.count_nonzero(~np.isfinite(column).reshape(len(column), -1), axis=1) > 0
    return result
