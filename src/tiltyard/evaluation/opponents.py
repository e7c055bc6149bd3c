"""Whether the agents of a PettingZoo environment are opponents. Only their rewards can tell.

Each of its agents has a team of its own, and their id is the number of the environment's copy.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.run import RunOptions
from tiltyard.core.steps import Report, Steps

Returns = NDArray[np.float64]  # [episodes, agents]
_Copy = tuple[int, int]  # a game, and a copy of the environment in it

_FEWEST_EPISODES, _SIGNIFICANCE = 10, 0.001  # for a correlation to count
_MOST_LEFT_OVER = 0.25  # of the squared returns, for them to cancel out


def declares_teams(options: RunOptions) -> bool:
    """Whether agents of different teams are known to be opponents."""
    return not (options.env_settings.env_path or "").startswith("pettingzoo:")


class JointReturns:
    """What all agents earned in the same episode, for each episode of one match."""

    def __init__(self) -> None:
        self._ended: list[dict[str, float]] = []  # by key
        self._earned: dict[_Copy, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._playing: dict[_Copy, set[str]] = defaultdict(set)
        self._begun: set[int] = set()  # games

    def see(self, reports: Iterable[Report]) -> None:
        for report in reports:
            if report.after_reset:
                self._begun.add(report.game)
                self._end([copy for copy in self._earned if copy[0] == report.game])
            if report.game not in self._begun:  # it is still in the match before
                continue
            for key, steps in report.terminals.items():
                for copy in self._add(report.game, key, steps):
                    self._playing[copy].discard(key)
            self._end([copy for copy in self._earned if not self._playing[copy]])
            for key, steps in report.decisions.items():
                for copy in self._add(report.game, key, steps):
                    self._playing[copy].add(key)

    def table(self, keys: Sequence[str]) -> Returns:
        """With a column for each key. If no episode has ended, they count as they stand."""
        episodes = self._ended or self._earned.values()
        rows = [[episode.get(key, 0.0) for key in keys] for episode in episodes]
        returns = np.array(rows).reshape(len(rows), len(keys))
        finite: Returns = returns[np.isfinite(returns).all(axis=1)]
        return finite

    def _add(self, game: int, key: str, steps: Steps) -> list[_Copy]:
        copies = [(game, number) for number in steps.agent.tolist()]
        for copy, reward in zip(copies, steps.reward.tolist(), strict=True):
            self._earned[copy][key] += reward
        return copies

    def _end(self, copies: Iterable[_Copy]) -> None:
        for copy in copies:
            self._ended.append(self._earned.pop(copy))
            self._playing[copy].clear()


def are_opposed(matches: Sequence[Returns]) -> bool:
    """Whether one agent's gain is another's loss.

    That is so if the returns add up to about 0 or to about a constant, or if the first agent's
    fall where another's rise.
    """
    pooled = np.concatenate(matches)
    if not pooled.size:
        return False
    changes = pooled - pooled[0]  # exactly 0 where a return is constant
    if _cancel_out(pooled) or _cancel_out(changes - changes.mean(axis=0)):
        return True
    return any(
        _correlated(returns[:, 0], -other)
        for returns in [*matches, pooled]
        for other in returns.T[1:]
    )


def allies_of_first(returns: Returns) -> list[bool]:
    """For each agent, whether it gains and loses together with the first."""
    first = returns[:, 0]
    return [np.array_equal(first, other) or _correlated(first, other) for other in returns.T]


def _cancel_out(returns: Returns) -> bool:
    left_over = np.square(returns.sum(axis=1)).sum()
    return bool(left_over < _MOST_LEFT_OVER * np.square(returns).sum())


def _correlated(a: NDArray[np.float64], b: NDArray[np.float64]) -> bool:
    from scipy.stats import pearsonr  # slow to load, and most runs do not need it

    if len(a) < _FEWEST_EPISODES or np.allclose(a, a[0]) or np.allclose(b, b[0]):
        return False
    return bool(pearsonr(a, b, alternative="greater").pvalue < _SIGNIFICANCE)
