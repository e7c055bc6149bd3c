"""What a game says about its episodes: the terms of the reward, and statistics such as wins."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from statistics import fmean
from typing import NamedTuple

from tiltyard.core.steps import Aggregation, Stat
from tiltyard.core.tags import TERM, UNNAMED

_MOST_TAGS = 1000
_MOST_SHOWN = 8
_EPISODES = 100  # in each of the two windows of `RecentStats`


class Breakdown(NamedTuple):
    """Means by name. A term, and a statistic that is a sum, is given for one episode."""

    terms: dict[str, float]
    stats: dict[str, float]

    @property
    def shares(self) -> dict[str, float]:
        """Of each term in the sum of all terms' sizes, so that a penalty has a share too."""
        total = sum(map(abs, self.terms.values())) or 1
        return {name: abs(value) / total for name, value in self.terms.items()}

    def lines(self) -> dict[str, str]:
        """Text for people, by its label. The largest terms come first."""
        shares = self.shares
        names = sorted(shares, key=lambda name: -shares[name])
        terms = [f"{name} {self.terms[name]:+.3f} ({shares[name]:.0%})" for name in names]
        stats = [f"{tag} {value:.3g}" for tag, value in sorted(self.stats.items())]
        texts = {"terms": terms, "statistics": stats}
        return {label: _listed(items) for label, items in texts.items() if items}


def breakdown(means: Mapping[str, float], mean_return: float) -> Breakdown:
    """From means by tag. What the named terms leave of the return is the term `unnamed`."""
    terms = {tag.removeprefix(TERM): x for tag, x in means.items() if tag.startswith(TERM)}
    rest = mean_return - sum(terms.values())
    if terms and abs(rest) > 1e-3 * sum(map(abs, terms.values())):
        terms[UNNAMED] = terms.get(UNNAMED, 0.0) + rest
    return Breakdown(terms, {tag: x for tag, x in means.items() if not tag.startswith(TERM)})


class GameStats:
    """Weighted sums of a game's statistics, and of the episodes that they came with."""

    def __init__(self) -> None:
        self._totals: dict[str, float] = {}
        self._counts: dict[str, float] = {}  # it lacks the tags that are sums
        self.episodes = 0.0
        self._returns = 0.0

    def add(self, stats: Iterable[Stat], weight: float = 1.0) -> None:
        for tag, value, aggregation in stats:
            if tag not in self._totals and len(self._totals) >= _MOST_TAGS:
                continue
            if aggregation is Aggregation.MOST_RECENT:
                self._totals[tag], self._counts[tag] = value, 1
                continue
            self._totals[tag] = self._totals.get(tag, 0.0) + weight * value
            if aggregation is not Aggregation.SUM:
                self._counts[tag] = self._counts.get(tag, 0.0) + weight

    def add_at_ends(self, stats: Sequence[Stat], counted: Sequence[Sequence[bool]]) -> None:
        """A statistic that comes with the end of an episode counts only if that episode does.

        `counted` says that of each episode that has just ended, with a list for each team. The
        protocol does not say whose a value is. If one team has a value for each, the order tells.
        """
        flags = [flag for team in counted for flag in team]
        by_tag = defaultdict[str, list[Stat]](list)
        for stat in stats:
            by_tag[stat.tag].append(stat)
        for values in by_tag.values():
            if len(counted) == 1 and len(values) == len(flags):
                self.add(compress(values, flags))
            elif any(flags) or not flags:
                self.add(values, weight=fmean(flags or [True]))

    def add_episodes(self, count: float, total_return: float) -> None:
        self.episodes += count
        self._returns += total_return

    def include(self, other: "GameStats") -> None:
        for mine, theirs in [(self._totals, other._totals), (self._counts, other._counts)]:
            for tag, value in theirs.items():
                mine[tag] = mine.get(tag, 0.0) + value
        self.add_episodes(other.episodes, other._returns)

    def breakdown(self) -> Breakdown:
        episodes = self.episodes or 1
        means = {tag: x / (self._counts.get(tag) or episodes) for tag, x in self._totals.items()}
        return breakdown(means, self._returns / episodes)


class RecentStats:
    """`GameStats` of the last 100 to 200 episodes. Another thread may read `latest`."""

    def __init__(self) -> None:
        self._earlier, self.current = GameStats(), GameStats()
        self.latest = Breakdown({}, {})

    def add_episodes(self, count: int, total_return: float) -> None:
        self.current.add_episodes(count, total_return)
        both = GameStats()
        both.include(self._earlier)
        both.include(self.current)
        self.latest = both.breakdown()
        if self.current.episodes >= _EPISODES:
            self._earlier, self.current = self.current, GameStats()


def _listed(items: list[str]) -> str:
    more = len(items) - _MOST_SHOWN
    return ", ".join(items[:_MOST_SHOWN]) + (f", and {more} more" if more > 0 else "")
