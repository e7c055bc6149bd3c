"""The mean return of a behavior's latest episodes, with no bias towards short ones.

The first episodes to end are the short ones, so a mean over those that have ended is wrong until
the long ones end too. Here episodes are chosen by when they began. One that is still running
passes its weight on to the latest episodes that lasted longer. This is the Kaplan-Meier estimator.
"""

import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.steps import Ints

MOST_EPISODES = 100  # in a score, unless more agents than this are playing
LEAST_EPISODES = 20  # in a score, so that a few lucky ones make no best model
_UNFINISHED_IN_A_SCORE, _UNFINISHED_IN_A_SUMMARY = 0.02, 0.25  # shares of the weight, at most
_NONE = -1
_EPISODE = np.dtype(
    [
        ("number", np.int64),  # counts episodes as they begin
        ("length", np.int64),  # decisions so far; _NONE if it turned out to be no episode
        ("reward", np.float64),
        ("group_reward", np.float64),
        ("ended_at", np.int64),  # the behavior's step, or _NONE
    ]
)

StoredEpisode = tuple[int, int, float, float, int]  # as _EPISODE


class MeanReturn(NamedTuple):
    """Weighted means over episodes."""

    reward: float  # with the group's, unless that is shown apart
    group_reward: float
    total: float
    std: float  # of the reward
    length: float
    unfinished: float  # the weight of episodes that are longer than any that has ended


class EpisodeReturns:
    """A table of one behavior's episodes, running or ended, in the order in which they began."""

    def __init__(self, span: int, groups_apart: bool = False) -> None:
        """`span` is the number of steps for which an episode counts as recent."""
        self._span, self._groups_apart = span, groups_apart
        self._table = np.zeros(0, _EPISODE)
        self._size = 0
        self._running: Ints = np.zeros(0, np.int64)  # by slot: a row of the table, or _NONE
        self._next_number = 0
        self._first_of_launch = 0
        self._first_to_show = 0
        self._first_of_lesson = 0
        self.ended = 0  # since the launch

    def add(
        self,
        step: int,
        slot: Ints,
        age: Ints,
        ended: NDArray[np.bool_],
        reward: NDArray[np.float64],
        group_reward: NDArray[np.float64],
    ) -> None:
        """Arrays are [records], oldest first. The rewards are the episodes' sums so far."""
        self._begin(slot[age == 0])
        rows, table = self._running[slot], self._table
        table["length"][rows] = age  # of repeated indices the last one counts
        table["reward"][rows] = reward
        table["group_reward"][rows] = group_reward
        if ended.any():
            counts = is_episode(age, reward, group_reward)
            table["ended_at"][rows[ended & counts]] = step
            table["length"][rows[ended & ~counts]] = _NONE
            self._running[slot[ended]] = _NONE
            self.ended += int(np.count_nonzero(ended & counts))

    def abandon(self, slots: Ints) -> None:
        """These episodes will never end. That they lasted this long still counts."""
        self._running[slots] = _NONE

    def begin_lesson(self) -> None:
        self._first_of_lesson = self._next_number

    def forget(self) -> None:
        """The rewards have changed, so not even a summary shows the episodes so far."""
        self._first_to_show = self._next_number

    def score(self) -> MeanReturn | None:
        """For choosing the best model and for stopping: of this launch and this lesson only."""
        episodes = self._since(max(self._first_of_launch, self._first_of_lesson))
        if np.count_nonzero(episodes["ended_at"] != _NONE) < LEAST_EPISODES:
            return None
        window = max(self._recent(), LEAST_EPISODES)
        return self._estimate(episodes, window, _UNFINISHED_IN_A_SCORE)

    def of_lesson(self, window: int) -> MeanReturn | None:
        episodes = self._since(self._first_of_lesson)
        return self._estimate(episodes, min(window, MOST_EPISODES), _UNFINISHED_IN_A_SUMMARY)

    def latest(self, window: int | None = None) -> MeanReturn | None:
        """For people to read: over this many episodes, or over the recent ones."""
        episodes = self._since(self._first_to_show)
        return self._estimate(episodes, window or self._recent(), _UNFINISHED_IN_A_SUMMARY)

    def prune(self) -> None:
        """Drop the episodes that no score will use again."""
        episodes, running = self._since(0), self._running != _NONE
        keep = _is_used(episodes, max(MOST_EPISODES, int(np.count_nonzero(running))))
        keep[self._running[running]] = True
        self._running[running] = np.cumsum(keep)[self._running[running]] - 1
        self._table = episodes[keep]
        self._size = len(self._table)

    def snapshot(self) -> list[StoredEpisode]:
        """Those of this lesson, so that the first summary after a resume knows the long ones."""
        episodes = self._since(self._first_of_lesson)
        episodes = episodes[_is_used(episodes, MOST_EPISODES)]
        episodes["number"] = np.arange(len(episodes))
        stored: list[StoredEpisode] = episodes.tolist()
        return stored

    def restore(self, stored: list[StoredEpisode]) -> None:
        self._table = np.array(stored, _EPISODE)
        self._size = self._next_number = self._first_of_launch = len(stored)

    def _begin(self, slots: Ints) -> None:
        if not len(slots):
            return
        rows = np.arange(self._size, self._size + len(slots))
        if rows[-1] >= len(self._table):
            self._table = np.resize(self._table, 2 * rows[-1] + 2)
        if (missing := slots.max() + 1 - len(self._running)) > 0:
            self._running = np.pad(self._running, (0, missing), constant_values=_NONE)
        self._table["number"][rows] = self._next_number + np.arange(len(slots))
        self._table["ended_at"][rows] = _NONE
        self._running[slots] = rows
        self._size += len(slots)
        self._next_number += len(slots)

    def _since(self, number: int) -> NDArray[np.void]:
        episodes = self._table[: self._size]
        return episodes[np.searchsorted(episodes["number"], number) :]

    def _recent(self) -> int:
        ended_at = self._since(0)["ended_at"]
        oldest = max(ended_at.max(initial=0) - self._span, _NONE)
        return min(int(np.count_nonzero(ended_at > oldest)), MOST_EPISODES)

    def _estimate(
        self, episodes: NDArray[np.void], window: int, most_unfinished: float
    ) -> MeanReturn | None:
        """Agents may differ, so the window has room for an episode of each."""
        playing = int(np.count_nonzero(self._running != _NONE))
        mean = _kaplan_meier(episodes, max(window, playing, 1), self._groups_apart)
        return mean if mean and mean.unfinished <= most_unfinished else None


def is_episode(
    length: Ints, reward: NDArray[np.float64], group_reward: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """An agent can win before its first turn. An end with no decision and no reward is nothing."""
    result: NDArray[np.bool_] = (length > 0) | (reward + group_reward != 0)
    return result


def _entry_ages(length: Ints, window: int) -> Ints:
    """Each age is estimated from the latest `window` episodes that reached it.

    So an episode counts only for the ages after the one returned here, up to its own length.
    """
    entry = length.copy()
    entry[-window:] = _NONE
    longest = sorted(length[-window:].tolist())  # a heap
    for row in np.flatnonzero(length[:-window] > min(longest, default=0))[::-1].tolist():
        entry[row] = heapq.heappushpop(longest, int(length[row]))
    return entry


def _is_used(episodes: NDArray[np.void], window: int) -> NDArray[np.bool_]:
    used: NDArray[np.bool_] = _entry_ages(episodes["length"], window) < episodes["length"]
    return used


def _kaplan_meier(episodes: NDArray[np.void], window: int, groups_apart: bool) -> MeanReturn | None:
    entry = _entry_ages(episodes["length"], window)
    used = entry < episodes["length"]
    episodes, entry = episodes[used], entry[used]
    length, ended = episodes["length"], episodes["ended_at"] != _NONE
    if not ended.any():
        return None
    ages, age_index, ends = np.unique(length[ended], return_inverse=True, return_counts=True)
    at_risk = np.searchsorted(np.sort(entry), ages) - np.searchsorted(np.sort(length), ages)
    survival = np.cumprod(np.append(1, 1 - ends / at_risk))
    weights = np.zeros(len(episodes))
    weights[ended] = (survival[:-1] / at_risk)[age_index]
    longest = ~ended & (length >= ages[-1])  # these count as they stand
    weights[longest] = survival[-1] / max(np.count_nonzero(longest), 1)

    def mean(values: NDArray[np.float64]) -> float:
        centre = values[weights.argmax()]  # so that equal values give exactly that value
        return float(centre + np.average(values - centre, weights=weights))

    total = episodes["reward"] + episodes["group_reward"]
    reward = episodes["reward"] if groups_apart else total
    return MeanReturn(
        reward=mean(reward),
        group_reward=mean(episodes["group_reward"]),
        total=mean(total),
        std=max(mean((reward - mean(reward)) ** 2), 0) ** 0.5,
        length=mean(length),
        unfinished=float(survival[-1]),
    )
