"""An unbiased sample of episodes, and confidence intervals for its mean return."""

import logging
import math
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

from tiltyard.core.errors import GameError
from tiltyard.core.specs import behavior_name
from tiltyard.core.steps import Source, Steps

log = logging.getLogger(__name__)

_CONFIDENCE = 0.95
_MAX_EXTRA_DROPPED = 20  # by so many may the dropped episodes outnumber the counted ones

Agent = tuple[Source, int]


@dataclass(slots=True)
class Episode:
    """The totals of one agent's episode so far."""

    slot: int
    counts: bool  # whether it belongs to the sample
    reward: float = 0.0  # the return, with the group's rewards
    last_reward: float = 0.0
    decisions: int = 0
    cut_short: bool = False  # it reached `max_episode_steps`


class Estimate(NamedTuple):
    """A mean. With fewer than two values, it has no standard deviation and no 95% interval."""

    mean: float
    std: float | None = None
    interval: tuple[float, float] | None = None

    def __str__(self) -> str:
        bounds = " (95% interval {:.3f} to {:.3f})".format(*self.interval) if self.interval else ""
        return f"{self.mean:.3f}{bounds}"


def estimate(values: Sequence[float]) -> Estimate:
    """The mean, with Student's t interval."""
    from scipy import stats  # takes long to load, and most runs do not need it

    mean = fmean(values)
    if len(values) < 2:
        return Estimate(mean)
    std = stdev(values)
    _, t = stats.t.interval(_CONFIDENCE, df=len(values) - 1)  # `scale=0` would give NaN
    margin = float(t) * std / math.sqrt(len(values))
    return Estimate(mean, std, (mean - margin, mean + margin))


def estimate_difference(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """The first mean minus the second, with Welch's interval."""
    from scipy import stats

    difference = fmean(first) - fmean(second)
    if min(len(first), len(second)) < 2:
        return Estimate(difference)
    with warnings.catch_warnings(action="ignore"):  # SciPy warns if all values are equal
        low, high = stats.ttest_ind(first, second, equal_var=False).confidence_interval(_CONFIDENCE)
    return Estimate(difference, interval=(float(low), float(high)))


class EpisodeSample:
    """Collects `size` episodes of one behavior, without favouring short ones.

    Whether an episode counts is decided when it begins. Agents may differ, so each has a slot, and
    all slots have an equal quota of episodes. A new agent takes the slot of one that has gone. An
    episode that reaches `max_decisions` counts with its return so far, and its agent keeps the
    slot until the episode really ends or the game is reset.
    """

    def __init__(self, size: int, max_decisions: int) -> None:
        self._size = size
        self._max_decisions = max_decisions
        self.episodes: list[Episode] = []
        self._running: dict[Agent, Episode] = {}
        self._num_slots = 0
        self._free_slots: dict[Agent, int] = {}  # by the agent that had it last
        self._begun = 0  # episodes that count
        self._begun_by_slot = Counter[int]()
        self._dropped = 0
        self._skipped = 0  # episodes in a row that began while none that counts was running

    @property
    def complete(self) -> bool:
        return len(self.episodes) >= self._size

    @property
    def in_progress(self) -> bool:
        """Whether an episode that counts is running."""
        return self._begun > len(self.episodes)

    @property
    def needs_reset(self) -> bool:
        """Whether more episodes are needed while an agent is in one that may never end."""
        return not self.complete and any(each.cut_short for each in self._running.values())

    def counts(self, source: Source, steps: Steps) -> list[bool]:
        """For each of these agents, whether its running episode belongs to the sample."""
        running = (self._running.get((source, agent)) for agent in steps.agent.tolist())
        return [bool(each and each.counts and not each.cut_short) for each in running]

    def add(self, source: Source, terminals: Steps | None, decisions: Steps | None) -> bool:
        """Adds one report's steps. Returns whether any belongs to an episode that counts."""
        counted = False
        for agent, reward in _rewards(source, terminals):
            is_first = agent not in self._running
            if is_first and reward == 0:  # it never took part, or its end is reported twice
                continue
            if is_first:
                self._begin([agent])
            counted |= self._add_step(agent, reward, is_first, done=True)
        rewards = dict(_rewards(source, decisions))
        new = dict.fromkeys(agent for agent in rewards if agent not in self._running)
        self._begin(list(new))
        if new and decisions:  # as in training, a first decision brings no group reward
            own = dict(zip(decisions.agent.tolist(), decisions.reward.tolist(), strict=True))
            rewards |= {agent: own[agent[1]] for agent in new}
        for agent, reward in rewards.items():
            counted |= self._add_step(agent, reward, is_first=agent in new, done=False)
        return counted

    def discard_running(self, game: int) -> None:
        """Call it when that game is reset, because its running episodes will never end."""
        for agent in [agent for agent in self._running if agent[0][0] == game]:
            episode = self._free_slot(agent)
            if episode.counts and not episode.cut_short:
                self._refund_quota(episode)

    def _add_step(self, agent: Agent, reward: float, is_first: bool, done: bool) -> bool:
        episode = self._free_slot(agent) if done else self._running[agent]
        if episode.cut_short:
            return False
        episode.reward += reward
        episode.last_reward = reward
        if not is_first:
            episode.decisions += 1
        episode.cut_short = not done and episode.decisions >= self._max_decisions
        if episode.counts and (done or episode.cut_short):
            self._finish(agent, episode)
        return episode.counts

    def _finish(self, agent: Agent, episode: Episode) -> None:
        if math.isfinite(episode.reward):
            self.episodes.append(episode)
            return
        self._refund_quota(episode)
        self._dropped += 1
        name = behavior_name(agent[0][1])
        problem = f"An agent of '{name}' had an observation or a reward of NaN or infinity"
        if self._dropped > len(self.episodes) + _MAX_EXTRA_DROPPED:
            raise GameError(f"{problem} in most episodes.")
        if self._dropped == 1:
            log.warning("%s. Such episodes are not counted.", problem)

    def _begin(self, agents: list[Agent]) -> None:
        """Each agent gets its old slot, or else a free one, or else a new one."""
        free = self._free_slots
        slots = {agent: free.pop(agent) for agent in agents if agent in free}
        for agent in agents:
            if agent not in slots and free:
                slots[agent] = free.pop(next(iter(free)))
            elif agent not in slots:
                slots[agent] = self._num_slots
                self._num_slots += 1
        for agent, slot in slots.items():
            quota = len(range(slot, self._size, self._num_slots))  # as if dealt out in turn
            has_quota = self._begun_by_slot[slot] < quota
            # After so many skipped episodes, the agents with some quota left have probably gone.
            ignore_quotas = self._skipped > 2 * self._num_slots
            counts = self._begun < self._size and (has_quota or ignore_quotas)
            if has_quota:
                self._skipped = 0
            elif not (counts or self.complete or self.in_progress or self.needs_reset):
                self._skipped += 1
            if counts:
                self._begun_by_slot[slot] += 1
                self._begun += 1
            self._running[agent] = Episode(slot, counts)

    def _free_slot(self, agent: Agent) -> Episode:
        episode = self._running.pop(agent)
        self._free_slots[agent] = episode.slot
        return episode

    def _refund_quota(self, episode: Episode) -> None:
        self._begun_by_slot[episode.slot] -= 1
        self._begun -= 1


def _rewards(source: Source, steps: Steps | None) -> list[tuple[Agent, float]]:
    """Each row's agent, and its own reward plus its group's."""
    if not steps:
        return []
    agents = [(source, number) for number in steps.agent.tolist()]
    return list(zip(agents, (steps.reward + steps.group_reward).tolist(), strict=True))
