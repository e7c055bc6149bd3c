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

from tiltyard.config.run import EvaluationSettings, RunOptions
from tiltyard.core.errors import GameError
from tiltyard.core.games import GameQuit, Games
from tiltyard.envs import sources
from tiltyard.envs.turns import InTurns
from tiltyard.evaluation import opponents
from tiltyard.evaluation.episodes import Episode, estimate
from tiltyard.evaluation.model_ref import ModelRef, cast
from tiltyard.evaluation.rollout import EvalRollout
from tiltyard.training.curriculum import samplers

log = logging.getLogger(__name__)

Findings = dict[str, Any]
Played = dict[str, list[Episode]]  # by behavior


def evaluate(paths: Sequence[Path], options: RunOptions, rules: EvaluationSettings) -> Findings:
    """What `--json` prints."""
    with TemporaryDirectory(prefix="tiltyard-") as scratch:
        model_refs = [ModelRef(p, options, Path(scratch, str(i))) for i, p in enumerate(paths)]
        with closing(sources.open_games(options, None, Path(scratch))) as games:
            tournament = _Tournament(
                InTurns(games) if games.count > 1 else games, model_refs, options
            )
            try:
                tournament.play(rules)
            except GameQuit:
                raise GameError("The game quit before all episodes were played.") from None
    if not all(tournament.played):
        raise GameError("No episode of a model has ended, and its agents have left the game.")
    ours, *theirs = map(_findings, paths, tournament.played)
    if theirs:
        returns = [[e.reward for e in _pooled(played)] for played in tournament.played]
        mean, _, interval = estimate(*returns)
        ours |= {
            "against": theirs[0],
            "difference": {"mean": mean, "confidence_interval": interval},
        }
    if tournament.met:
        signs = Counter(np.sign(episode.last_reward) for episode in _pooled(tournament.played[0]))
        ours |= {"wins": signs[1], "draws": signs[0], "losses": signs[-1]}
    return ours | {"deterministic": rules.deterministic, "seed": options.env_settings.seed}


class _Tournament:
    def __init__(self, games: Games, model_refs: Sequence[ModelRef], options: RunOptions) -> None:
        self._games, self._model_refs, self._options = games, model_refs, options
        self.played: list[Played] = [defaultdict(list) for _ in model_refs]
        self.met, self._legs = False, 0
        self._keys: dict[str, None] = {}  # in order of appearance
        self._joint: list[opponents.JointReturns] = []  # of each leg; empty if teams are declared

    def play(self, rules: EvaluationSettings) -> None:
        """Two change sides halfway. In a game without opponents each plays both halves alone."""
        halves = (rules.episodes + 1) // 2, rules.episodes // 2
        if len(self._model_refs) == 1:
            self._leg(0, rules.episodes, rules)
            return
        if not opponents.declares_teams(self._options):
            self._play_both_ways(halves, rules)
            return
        for home, episodes in enumerate(halves):
            self._leg(home, episodes, rules)
        for home, episodes in enumerate(() if self.met else reversed(halves)):
            self._leg(home, episodes, rules)

    def _play_both_ways(self, halves: Sequence[int], rules: EvaluationSettings) -> None:
        """Each alone, and then against each other. The rewards show which of the two counts."""
        for home in range(2):
            self._leg(home, rules.episodes, rules, away=())
        keys, alone = list(self._keys), self.played
        self.met = False
        if len(keys) < 2:
            return
        allies = opponents.allies_of_first(np.concatenate([leg.table(keys) for leg in self._joint]))
        away = [key for key, is_ally in zip(keys, allies, strict=True) if not is_ally]
        self.played = [defaultdict(list) for _ in self._model_refs]
        for home, episodes in enumerate(halves):
            self._leg(home, episodes, rules, away or None)
        if not opponents.are_opposed([leg.table(keys) for leg in self._joint]):
            self.played, self.met = alone, False

    def _leg(
        self,
        home: int,
        episodes: int,
        rules: EvaluationSettings,
        away: Collection[str] | None = None,
    ) -> None:
        if not episodes:
            return
        self._legs += 1
        seed = self._options.env_settings.seed + 2**16 * self._legs
        parameters = samplers(self._options.final_parameters, seed)
        rules = rules.model_copy(update={"episodes": episodes})
        roles = partial(cast, self._model_refs, home, away=away)
        match, joint = (
            EvalRollout(self._games, parameters, roles, rules, seed),
            opponents.JointReturns(),
        )
        while not match.over:
            reports = match.step()
            if not opponents.declares_teams(self._options):
                joint.see(reports)
        self._keys |= match.keys
        self._joint.append(joint)
        self.met |= len({side for side, _ in match.episodes}) > 1
        for (side, name), each in match.episodes.items():
            self.played[side][name] += each


def _findings(path: Path, played: Played) -> Findings:
    if cut := sum(episode.cut_short for episode in _pooled(played)):
        log.warning(
            "%d episodes of %s had not ended after --max-episode-steps, and count as they stood.",
            cut,
            path,
        )
    by_behavior = {name: _figures(episodes) for name, episodes in played.items()}
    return {"model": str(path), **_figures(_pooled(played)), "behaviors": by_behavior}


def _figures(episodes: Sequence[Episode]) -> Findings:
    mean, std, interval = estimate([episode.reward for episode in episodes])
    return {
        "episodes": len(episodes),
        "mean_return": mean,
        "confidence_interval": interval,
        "std": std,
        "mean_length": fmean(episode.decisions for episode in episodes),
        "cut_short": sum(episode.cut_short for episode in episodes),
    }


def _pooled(played: Played) -> list[Episode]:
    return [episode for episodes in played.values() for episode in episodes]
