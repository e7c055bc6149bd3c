"""Whether the agents of a PettingZoo environment are opponents. Only their rewards can tell.

Each of its agents has a team of its own, and their id is the number of the environment's copy.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.run import RunOptions
from tiltyard.core.steps import Report, Steps
from tiltyard.envs import schemes

Returns = NDArray[np.float64]  # [episodes, agents]
_Copy = tuple[int, int]  # a game, and a copy of the environment in it

_MIN_EPISODES = 10  # for a correlation to count
_SIGNIFICANCE = 0.001
_MAX_RESIDUAL = 0.25  # of the squared returns, for them to cancel out


def declares_teams(options: RunOptions) -> bool:
    """Whether agents of different teams are known to be opponents."""
    return schemes.parse(options.env_settings.env_path).declares_teams


class JointReturns:
    """The returns of all agents in the same episode, for each episode of one evaluation."""

    def __init__(self) -> None:
        self._ended: list[dict[str, float]] = []  # by key
        self._returns: dict[_Copy, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._playing: dict[_Copy, set[str]] = defaultdict(set)
        self._begun: set[int] = set()  # games

    def see(self, reports: Iterable[Report]) -> None:
        """Add the rewards in these reports."""
        for report in reports:
            if report.after_reset:
                self._begun.add(report.game)
                self._end([copy for copy in self._returns if copy[0] == report.game])
            if report.game not in self._begun:  # it is still in the previous evaluation
                continue
            for key, steps in report.terminals.items():
                for copy in self._add(report.game, key, steps):
                    self._playing[copy].discard(key)
            self._end([copy for copy in self._returns if not self._playing[copy]])
            for key, steps in report.decisions.items():
                for copy in self._add(report.game, key, steps):
                    self._playing[copy].add(key)

    def table(self, keys: Sequence[str]) -> Returns:
        """Returns of shape [episodes, keys]. If no episode has ended, unfinished ones count."""
        episodes = self._ended or self._returns.values()
        rows = [[episode.get(key, 0.0) for key in keys] for episode in episodes]
        returns = np.array(rows).reshape(len(rows), len(keys))
        finite: Returns = returns[np.isfinite(returns).all(axis=1)]
        return finite

    def _add(self, game: int, key: str, steps: Steps) -> list[_Copy]:
        copies = [(game, number) for number in steps.agent.tolist()]
        for copy, reward in zip(copies, steps.reward.tolist(), strict=True):
            self._returns[copy][key] += reward
        return copies

    def _end(self, copies: Iterable[_Copy]) -> None:
        for copy in copies:
            self._ended.append(self._returns.pop(copy))
            self._playing[copy].clear()


def are_opposed(rollouts: Sequence[Returns]) -> bool:
    """Whether one agent's gain is another's loss.

    That is so if the returns add up to about 0 or to about a constant, or if the first agent's
    fall where another's rise.
    """
    pooled = np.concatenate(rollouts)
    if not pooled.size:
        return False
    changes = pooled - pooled[0]  # exactly 0 where a return is constant
    if _cancel_out(pooled) or _cancel_out(changes - changes.mean(axis=0)):
        return True
    return any(
        _correlated(returns[:, 0], -other)
        for returns in [*rollouts, pooled]
        for other in returns.T[1:]
    )


def allies_of_first(returns: Returns) -> list[bool]:
    """For each agent, whether it gains and loses together with the first."""
    first = returns[:, 0]
    return [np.array_equal(first, other) or _correlated(first, other) for other in returns.T]


def _cancel_out(returns: Returns) -> bool:
    residual = np.square(returns.sum(axis=1)).sum()
    return bool(residual < _MAX_RESIDUAL * np.square(returns).sum())


def _correlated(a: NDArray[np.float64], b: NDArray[np.float64]) -> bool:
    from scipy.stats import pearsonr  # slow to load, and most runs do not need it

    if len(a) < _MIN_EPISODES or np.allclose(a, a[0]) or np.allclose(b, b[0]):
        return False
    return bool(pearsonr(a, b, alternative="greater").pvalue < _SIGNIFICANCE)
