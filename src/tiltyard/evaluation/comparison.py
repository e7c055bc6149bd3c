"""`tiltyard eval`: the mean return of one model, or of two against each other."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from tiltyard.config.parameters import samplers
from tiltyard.config.run import RunOptions
from tiltyard.core.errors import GameError
from tiltyard.core.games import GameQuit, Games
from tiltyard.envs import sources
from tiltyard.envs.turns import in_turns
from tiltyard.evaluation import opponents
from tiltyard.evaluation.episodes import Episode, estimate, estimate_difference
from tiltyard.evaluation.model_ref import ModelRef, assign_role
from tiltyard.evaluation.rollout import EvalRollout
from tiltyard.metrics.game_stats import GameStats

log = logging.getLogger(__name__)

Results = dict[str, Any]
Episodes = dict[str, list[Episode]]  # by behavior
Stats = dict[str, GameStats]  # the same


def evaluate(paths: Sequence[Path], options: RunOptions) -> Results:
    """Plays one model or two as `options.evaluation` says. Returns what `--json` prints."""
    assert options.evaluation
    with TemporaryDirectory(prefix="tiltyard-") as scratch:
        models = [ModelRef(path, options, Path(scratch, str(i))) for i, path in enumerate(paths)]
        with closing(sources.open_games(options, None, Path(scratch))) as games:
            comparison = _played(in_turns(games), models, options, options.evaluation.episodes)
    first = comparison.episodes[0]
    results = _model_results(paths[0], first, comparison.stats[0])
    if len(paths) == 2:
        second = comparison.episodes[1]
        difference = estimate_difference(_returns(_pooled(first)), _returns(_pooled(second)))
        results["against"] = _model_results(paths[1], second, comparison.stats[1])
        results["difference"] = {
            "mean": difference.mean,
            "confidence_interval": difference.interval,
        }
    if comparison.head_to_head:
        signs = Counter(np.sign(episode.last_reward) for episode in _pooled(first))
        results.update(wins=signs[1], draws=signs[0], losses=signs[-1])
    results.update(deterministic=options.evaluation.deterministic, seed=options.env_settings.seed)
    return results


def returns_of_first(
    games: Games, models: Sequence[ModelRef], options: RunOptions, episodes: int
) -> list[float]:
    """For games that are already open, and stay so."""
    return _returns(_pooled(_played(games, models, options, episodes).episodes[0]))


def _played(
    games: Games, models: Sequence[ModelRef], options: RunOptions, episodes: int
) -> "_Comparison":
    comparison = _Comparison(games, models, options)
    try:
        comparison.play(episodes)
    except GameQuit:
        raise GameError("The game quit before all episodes were played.") from None
    if not all(comparison.episodes):
        raise GameError("No episode of a model has ended, and its agents have left the game.")
    return comparison


class _Comparison:
    """Runs the rollouts of one model or two, and gathers each model's episodes."""

    def __init__(self, games: Games, models: Sequence[ModelRef], options: RunOptions) -> None:
        self._games = games
        self._models = models
        self._options = options
        self.episodes: list[Episodes] = [defaultdict(list) for _ in models]
        self.stats: list[Stats] = [defaultdict(GameStats) for _ in models]
        self.head_to_head = False  # whether the models have played against each other
        self._keys: dict[str, None] = {}  # in order of appearance
        self._joint_returns: list[opponents.JointReturns] = []  # of each rollout

    def play(self, episodes: int) -> None:
        """Two models swap sides halfway. In a game without opponents, each plays both halves."""
        halves = [(episodes + 1) // 2, episodes // 2]
        if len(self._models) == 1:
            self._rollout(episodes)
        elif opponents.declares_teams(self._options):
            self._play_both_sides(halves)
            if not self.head_to_head:
                self._play_both_sides(halves[::-1])
        else:
            self._play_both_sides([episodes, episodes], opponent_keys=())  # each model alone
            self._try_head_to_head(halves)

    def _try_head_to_head(self, halves: Sequence[int]) -> None:
        """Replaces the episodes so far if the rewards show that the agents are opponents."""
        self.head_to_head = False
        keys = list(self._keys)
        if len(keys) < 2:
            return
        returns = np.concatenate([each.table(keys) for each in self._joint_returns])
        allies = opponents.allies_of_first(returns)
        opponent_keys = [key for key, is_ally in zip(keys, allies, strict=True) if not is_ally]
        played_alone = self.episodes, self.stats
        self.episodes = [defaultdict(list) for _ in self._models]
        self.stats = [defaultdict(GameStats) for _ in self._models]
        self._play_both_sides(halves, opponent_keys or None)
        if not opponents.are_opposed([each.table(keys) for each in self._joint_returns]):
            self.episodes, self.stats = played_alone
            self.head_to_head = False

    def _play_both_sides(
        self, episodes: Sequence[int], opponent_keys: Collection[str] | None = None
    ) -> None:
        self._rollout(episodes[0], opponent_keys=opponent_keys)
        self._rollout(episodes[1], opponent_keys=opponent_keys, swap_sides=True)

    def _rollout(self, episodes: int, **sides: Any) -> None:
        """`sides` are keywords for `assign_role`."""
        options = self._options
        assert options.evaluation
        if not episodes:
            return
        joint_returns = opponents.JointReturns()
        self._joint_returns.append(joint_returns)
        seed = options.env_settings.seed + 2**16 * len(self._joint_returns)
        rollout = EvalRollout(
            self._games,
            samplers(options.final_parameters, seed),
            partial(assign_role, models=self._models, **sides),
            options.evaluation.model_copy(update={"episodes": episodes}),
            seed,
        )
        while not rollout.over:
            reports = rollout.step()
            if not opponents.declares_teams(options):
                joint_returns.see(reports)
        self._keys |= rollout.keys
        self.head_to_head |= len({side for side, _ in rollout.episodes}) > 1
        for (side, behavior), finished in rollout.episodes.items():
            self.episodes[side][behavior] += finished
            self.stats[side][behavior].include(rollout.stats[side, behavior])


def _model_results(path: Path, episodes: Episodes, stats: Stats) -> Results:
    total = _statistics(_pooled(episodes))
    if total["cut_short"]:
        log.warning(
            "%d episodes of %s had not ended after --max-episode-steps, and count as they stood.",
            total["cut_short"],
            path,
        )
    by_behavior = {}
    for name, each in episodes.items():
        terms, statistics = stats[name].breakdown()
        by_behavior[name] = _statistics(each) | {"reward_terms": terms, "statistics": statistics}
    return {"model": str(path), **total, "behaviors": by_behavior}


def _statistics(episodes: Sequence[Episode]) -> Results:
    returns = estimate(_returns(episodes))
    return {
        "episodes": len(episodes),
        "mean_return": returns.mean,
        "confidence_interval": returns.interval,
        "std": returns.std,
        "mean_length": fmean(episode.decisions for episode in episodes),
        "cut_short": sum(episode.cut_short for episode in episodes),
        "returns": _returns(episodes),
    }


def _pooled(episodes: Episodes) -> list[Episode]:
    return [episode for each in episodes.values() for episode in each]


def _returns(episodes: Sequence[Episode]) -> list[float]:
    return [episode.reward for episode in episodes]
