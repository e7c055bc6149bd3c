"""Self-play: one team learns at a time, against earlier versions of the others."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.config.behavior import SelfPlaySettings
from tiltyard.learn.policy import Policy, Weights

log = logging.getLogger(__name__)

_RESULT_RATE = 0.05  # of the running mean of the results against a snapshot
_LEAST_PRIORITY = 0.01  # so that a snapshot which was beaten can show that it wins again
_ELO_SCALE = 400.0  # the lead that makes a win ten times as likely as a loss


class PolicySnapshot(NamedTuple):
    """An earlier version of the policy, with its rating."""

    weights: Weights
    elo: NDArray[np.float64]  # [], and changed in place


class Pool(NamedTuple):
    """What a checkpoint keeps as tensors."""

    elo: NDArray[np.float64]
    snapshots: list[PolicySnapshot]  # oldest first
    playing: dict[int, PolicySnapshot]  # by team


@dataclass(frozen=True)
class SelfPlayState:
    """What a checkpoint keeps in its header."""

    saved_at: int
    turn_began: int
    opponent_steps: int
    rated_as: dict[int, int | None]
    """By team: the snapshot in play, counted from 1; 0 for the behavior; None if it is gone."""
    results: list[float] = field(default_factory=list)
    """For each snapshot: the mean of the latest results against it, from 0 to 1."""


@dataclass
class Opponent:
    """Plays one team while that team does not learn."""

    policy: Policy
    playing: PolicySnapshot  # of the latest weights, with the behavior's own rating

    def use(self, snapshot: PolicySnapshot) -> None:
        self.playing = snapshot
        self.policy.use(snapshot.weights)


class SelfPlay:
    """One behavior: its rating, its snapshots, and who plays its teams while they do not learn."""

    def __init__(
        self,
        settings: SelfPlaySettings,
        *,
        latest: Callable[[], Weights],
        new_policy: Callable[[], Policy],
        rng: np.random.Generator,
        prioritized: bool = False,
    ) -> None:
        self._prioritized = prioritized
        self._settings = settings
        self._latest = latest
        self._new_policy = new_policy
        self._rng = rng
        self.opponents: dict[int, Opponent] = {}  # by team, for each that the behavior has
        self.retired = False  # it has passed max_steps
        self.load(step=0, pool=None, state=None)

    def load(self, step: int, pool: Pool | None, state: SelfPlayState | None) -> None:
        """Go on from a checkpoint. Without a pool, the latest weights are the only snapshot."""
        self.elo = np.array(pool.elo if pool else self._settings.initial_elo, np.float64)
        self._snapshots = deque(pool.snapshots if pool else (), self._settings.window)
        count = len(self._snapshots)
        results = [0.5] * count + (state.results if state else [])
        self._results = deque(results[len(results) - count :], self._settings.window)
        self._step = self._saved_at = self._turn_began = step
        self.opponent_steps = 0  # since the last swap
        self._restored: dict[int, PolicySnapshot] = {}  # for teams that have not appeared yet
        if pool and state:
            self._saved_at = state.saved_at
            self._turn_began = state.turn_began
            self.opponent_steps = state.opponent_steps
            ratings: dict[int | None, NDArray[np.float64]] = {0: self.elo}
            ratings |= {place: each.elo for place, each in enumerate(pool.snapshots, 1)}
            for team, (weights, elo) in pool.playing.items():
                rating = ratings.get(state.rated_as[team], elo)
                self._restored[team] = PolicySnapshot(weights, rating)
        if not self._snapshots:
            self._save()

    @property
    def pool(self) -> Pool:
        """A copy."""
        return Pool(
            self.elo.copy(),
            [PolicySnapshot(weights, elo.copy()) for weights, elo in self._snapshots],
            {
                team: PolicySnapshot(weights, elo.copy())
                for team, (weights, elo) in self._playing.items()
            },
        )

    @property
    def state(self) -> SelfPlayState:
        ratings = [self.elo, *(snapshot.elo for snapshot in self._snapshots)]
        places = {id(elo): place for place, elo in enumerate(ratings)}
        rated_as = {team: places.get(id(each.elo)) for team, each in self._playing.items()}
        results = list(self._results) if self._prioritized else []
        return SelfPlayState(
            self._saved_at, self._turn_began, self.opponent_steps, rated_as, results
        )

    @property
    def _playing(self) -> dict[int, PolicySnapshot]:
        return self._restored | {team: each.playing for team, each in self.opponents.items()}

    def join(self, team: int) -> None:
        snapshot = self._restored.pop(team, None) or self._draw()
        self.opponents[team] = Opponent(self._new_policy(), snapshot)
        self.opponents[team].use(snapshot)

    def advance(self, step: int, retired: bool) -> None:
        """Take a snapshot and swap the opponents, if that is due."""
        self._step, self.retired = step, retired
        if step - self._saved_at > self._settings.save_steps:
            self._saved_at = step
            self._save()
        if self.opponent_steps > self._settings.swap_steps:
            self._swap()

    @property
    def turn_is_over(self) -> bool:
        return self._step - self._turn_began > self._settings.team_change

    def new_turn(self) -> None:
        self._turn_began = self._step
        self._swap()

    def count_result(self, opponent: Opponent, result: float) -> None:
        """Of the learning team against this opponent."""
        for place, snapshot in enumerate(self._snapshots):
            if snapshot.elo is opponent.playing.elo:
                self._results[place] += _RESULT_RATE * (result - self._results[place])

    def _swap(self) -> None:
        self.opponent_steps = 0
        for opponent in self.opponents.values():
            opponent.use(self._draw())

    def _save(self) -> None:
        self._snapshots.append(PolicySnapshot(self._latest(), self.elo.copy()))
        self._results.append(0.5)

    def _draw(self) -> PolicySnapshot:
        if self._rng.random() < self._settings.play_against_latest_model_ratio:
            return PolicySnapshot(self._latest(), self.elo)
        if not self._prioritized:
            return self._snapshots[self._rng.integers(len(self._snapshots))]
        # Prioritized fictitious self-play, as in AlphaStar (Vinyals et al., 2019).
        priorities = (1 - np.array(self._results)) ** 2 + _LEAST_PRIORITY
        return self._snapshots[self._rng.choice(len(priorities), p=priorities / priorities.sum())]


class League:
    """All behaviors with `self_play`. They may differ from team to team."""

    def __init__(self, order: Sequence[int] = ()) -> None:
        """`order` is that of a run which is resumed."""
        self._teams = deque[int]()  # the learning one first, then in order of appearance
        self._places = {team: place for place, team in enumerate(order)}
        self._behaviors: list[SelfPlay] = []
        self._warned = False

    def join(self, self_play: SelfPlay, team: int) -> None:
        if self_play not in self._behaviors:
            self._behaviors.append(self_play)
        if team not in self_play.opponents:
            self_play.join(team)
        if team not in self._teams:
            places, teams = self._places, [*self._teams, team]
            self._teams = deque(sorted(teams, key=lambda each: places.get(each, len(places))))

    @property
    def order(self) -> list[int]:
        """With the teams of a resumed run that have not appeared yet."""
        return list(dict.fromkeys([*self._places, *self._teams]))

    def is_learning(self, team: int) -> bool:
        return team == self._teams[0]

    def rate(self, self_play: SelfPlay, result: float) -> None:
        """After an episode of a learning agent: 1 for a win, 0.5 for a draw and 0 for a loss.

        Against its own latest weights a behavior takes from itself what it gains.
        """
        rivals = []
        for each in self._behaviors:
            for team, opponent in each.opponents.items():
                if not self.is_learning(team):
                    each.count_result(opponent, result)
                    rivals.append(opponent.playing.elo)
        if rivals:
            lead = self_play.elo - sum(rivals) / len(rivals)
            change = result - 1 / (1 + 10 ** (-lead / _ELO_SCALE))
            self_play.elo += change
            for rival in rivals:
                rival -= change / len(rivals)

    def change_team(self, absent: Collection[int] = ()) -> bool:
        """Pass the turn on if it is over, or its team has finished learning or has left the scene.

        Returns whether it passed.
        """
        if not self._teams:
            return False
        can_go_on = self._can_learn(self._teams[0], absent)
        if can_go_on and not any(each.turn_is_over for each in self._behaviors):
            return False
        if len(self.order) == 1 and not self._warned:
            self._warned = True
            log.warning(
                "self_play has no opponent, as all its agents are in team %d. Give each side its "
                "own Team Id in Behavior Parameters.",
                self._teams[0],
            )
        waiting = [i for i, team in enumerate(self._teams) if i and self._can_learn(team, absent)]
        if waiting:
            self._teams.rotate(-waiting[0])
            self._places.clear()
            for self_play in self._behaviors:
                self_play.new_turn()
        return bool(waiting)

    def _can_learn(self, team: int, absent: Collection[int]) -> bool:
        return team not in absent and any(
            team in each.opponents and not each.retired for each in self._behaviors
        )
