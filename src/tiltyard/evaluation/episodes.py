"""A fair sample of episodes, and its mean."""

import logging
import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tiltyard.core.errors import GameError
from tiltyard.core.specs import behavior_name
from tiltyard.core.steps import Source, Steps

log = logging.getLogger(__name__)

_MOST_DROPPED = 20  # episodes, beyond as many as were sound

Agent = tuple[Source, int]


@dataclass(slots=True)
class Episode:
    seat: int
    counts: bool
    reward: float = 0.0  # with the group's
    last_reward: float = 0.0
    decisions: int = 0
    cut_short: bool = False


class Estimate(NamedTuple):
    mean: float
    std: float | None
    interval: tuple[float, float] | None  # of 95%

    def __str__(self) -> str:
        bounds = " (95% interval {:.3f} to {:.3f})".format(*self.interval) if self.interval else ""
        return f"{self.mean:.3f}{bounds}"


def estimate(values: Sequence[float], minus: Sequence[float] | None = None) -> Estimate:
    """Student's interval of the mean, or Welch's of the difference of two."""
    from scipy.special import stdtrit  # slow to load, and most runs do not need it

    samples = [values] if minus is None else [values, minus]
    mean = statistics.fmean(values) - statistics.fmean(minus or [0])
    if min(map(len, samples)) < 2:
        return Estimate(mean, None, None)
    errors = [(statistics.variance(each) / len(each), len(each) - 1) for each in samples]
    variance, margin = sum(error for error, _ in errors), 0.0
    if variance:
        freedom = 1 / sum((error / variance) ** 2 / n for error, n in errors)
        margin = float(stdtrit(freedom, 0.975)) * math.sqrt(variance)
    return Estimate(mean, statistics.stdev(values), (mean - margin, mean + margin))


class Sample:
    """Whether an episode counts is settled when it begins, so its length has no say.

    Agents need not be alike, so each seat has an equal share. A new agent takes over the seat of
    one that has gone. An episode that is cut short counts as it stands, and its agent keeps the
    seat until the episode really ends or the game is reset.
    """

    def __init__(self, size: int, longest: int) -> None:
        self._size, self._longest = size, longest
        self.episodes: list[Episode] = []
        self._playing: dict[Agent, Episode] = {}
        self._vacant: dict[Agent, int] = {}
        self._taken, self._seats, self._begun = Counter[int](), 0, 0
        self._dropped = 0
        self._passed_over = 0  # episodes in a row that began while none that counts was under way

    @property
    def complete(self) -> bool:
        return len(self.episodes) >= self._size

    @property
    def under_way(self) -> bool:
        """Whether an episode that counts is being played."""
        return self._begun > len(self.episodes)

    @property
    def needs_reset(self) -> bool:
        """Episodes are lacking, and an agent is in one that may never end."""
        return not self.complete and any(each.cut_short for each in self._playing.values())

    def see(self, source: Source, terminals: Steps | None, decisions: Steps | None) -> bool:
        """Returns whether any record was of an episode that counts."""
        counted = False
        for agent, reward in _rewards(source, terminals):
            is_first = agent not in self._playing
            if is_first and reward == 0:  # it never took part, or its end is reported twice
                continue
            if is_first:
                self._begin([agent])
            counted |= self._add(agent, reward, is_first, ended=True)
        deciding = dict(_rewards(source, decisions))
        newcomers = dict.fromkeys(agent for agent in deciding if agent not in self._playing)
        self._begin(list(newcomers))
        for agent, reward in deciding.items():
            counted |= self._add(agent, reward, agent in newcomers, ended=False)
        return counted

    def void(self, game: int) -> None:
        """That game was reset, so its episodes will never end."""
        for agent in [agent for agent in self._playing if agent[0][0] == game]:
            episode = self._leave(agent)
            if not episode.cut_short:
                self._discount(episode)

    def _add(self, agent: Agent, reward: float, is_first: bool, ended: bool) -> bool:
        """Takes one record, and returns whether it counts."""
        episode = self._leave(agent) if ended else self._playing[agent]
        if episode.cut_short:
            return False
        episode.reward += reward
        episode.last_reward = reward
        if not is_first:
            episode.decisions += 1
        episode.cut_short = not ended and episode.decisions >= self._longest
        if episode.counts and (ended or episode.cut_short):
            self._count(agent, episode)
        return episode.counts

    def _count(self, agent: Agent, episode: Episode) -> None:
        if math.isfinite(episode.reward):
            self.episodes.append(episode)
            return
        self._discount(episode)
        self._dropped += 1
        problem = f"An agent of '{behavior_name(agent[0][1])}' observed or earned NaN or infinity"
        if self._dropped > len(self.episodes) + _MOST_DROPPED:
            raise GameError(f"{problem} in most episodes.")
        if self._dropped == 1:
            log.warning("%s. Such episodes are not counted.", problem)

    def _begin(self, agents: list[Agent]) -> None:
        seats = {agent: self._vacant.pop(agent) for agent in agents if agent in self._vacant}
        for agent in agents:
            if agent not in seats and self._vacant:
                seats[agent] = self._vacant.pop(next(iter(self._vacant)))
            elif agent not in seats:
                seats[agent], self._seats = self._seats, self._seats + 1
        for agent, seat in seats.items():
            share = (self._size + self._seats - 1 - seat) // self._seats
            deserted = self._passed_over > 2 * self._seats  # the seats with a share left are empty
            counts = self._begun < self._size and (self._taken[seat] < share or deserted)
            if self._taken[seat] < share:
                self._passed_over = 0
            elif not (counts or self.complete or self.under_way or self.needs_reset):
                self._passed_over += 1
            self._taken[seat] += counts
            self._begun += counts
            self._playing[agent] = Episode(seat, counts)

    def _leave(self, agent: Agent) -> Episode:
        episode = self._playing.pop(agent)
        self._vacant[agent] = episode.seat
        return episode

    def _discount(self, episode: Episode) -> None:
        self._taken[episode.seat] -= episode.counts
        self._begun -= episode.counts


def _rewards(source: Source, steps: Steps | None) -> list[tuple[Agent, float]]:
    """Of each record, with the group's."""
    if not steps:
        return []
    agents = [(source, number) for number in steps.agent.tolist()]
    return list(zip(agents, (steps.reward + steps.group_reward).tolist(), strict=True))
