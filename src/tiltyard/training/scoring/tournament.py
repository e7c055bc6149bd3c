"""After self-play by `auto`, its models play each other, and the best is kept."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tiltyard.checkpoints.snapshots import Snapshot
from tiltyard.config.parameters import samplers
from tiltyard.config.run import EvaluationSettings
from tiltyard.core import files
from tiltyard.core.errors import GameError
from tiltyard.core.games import GameQuit, Games
from tiltyard.core.specs import behavior_name, team_of
from tiltyard.core.steps import Report
from tiltyard.evaluation.baselines import Baseline
from tiltyard.evaluation.best_model import BestModelTracker
from tiltyard.evaluation.rating import Pairing, Standings
from tiltyard.evaluation.rollout import EvalRollout, Role
from tiltyard.training.context import Context
from tiltyard.training.scoring.trials import write_models
from tiltyard.training.trainer import Trainer

log = logging.getLogger(__name__)

_ENTRIES = 4  # in a run: one after each quarter
_SHARE = 0.2  # of the run's steps. No pairing begins after it is used up
_LEAST_EPISODES, _MOST_EPISODES = 10, 200  # on each side of a pairing
_HEURISTIC: Baseline = "heuristic"

Models = Mapping[str, Path | Baseline]  # by behavior


class Tournament:
    """A player has the models of all rated behaviors from one moment. The first is the last one."""

    def __init__(self, games: Games, trainers: Mapping[str, Trainer], context: Context) -> None:
        self._games = games
        self._trainers = trainers
        self._context = context
        self._entered: list[dict[str, Snapshot]] = []
        self._quarter = -1
        self._steps = 0  # that it has played
        self._team_size = 1.0  # agents that share one result

    @property
    def _rated(self) -> list[Trainer]:
        return [each for each in self._trainers.values() if each.store and each.plays_itself]

    def enter_models(self) -> None:
        """If they are due. Those that a launch begins with take part if they are trained."""
        if not (rated := self._rated):
            return
        first = rated[0]
        quarter = _ENTRIES * first.step // first.settings.max_steps
        if self._quarter < quarter < _ENTRIES and (self._quarter >= 0 or first.starts_trained):
            self._entered.append({each.name: each.snapshot() for each in rated})
        self._quarter = quarter

    def settle(self, trackers: Mapping[str, BestModelTracker]) -> None:
        """An earlier model becomes the best only if it is surely better than the last."""
        rated = self._rated
        teams = {team for each in rated for team in each.teams.values()}
        is_over = all(each.done and each.has_played for each in rated)
        if not (self._entered and len(teams) > 1 and is_over):
            return
        last = {each.name: each.snapshot() for each in self._trainers.values() if each.store}
        players: dict[str, dict[str, Snapshot]] = {}
        for entry in [last, *reversed(self._entered)]:
            players.setdefault(f"step {entry[rated[0].name].step}", last | entry)
        if len(players) < 2:
            return
        log.info("%d models of the run now play each other.", len(players))
        self._context.timers.enter("game")
        with TemporaryDirectory(prefix="tiltyard-") as scratch:
            exported = {
                name: self._export(each, Path(scratch, name)) for name, each in players.items()
            }
            standings = self._play(exported)
        files.write(self._context.folder.tournament_file, standings.model_dump_json().encode())
        ratings = standings.ratings()
        lines = [f"{name}: {rating}" for name, rating in ratings.items()]
        log.info("Elo points above the last model, with 95%% intervals:\n  %s", "\n  ".join(lines))
        lowest = {name: rating.low for name, rating in ratings.items() if name in players}
        winner = players[max(lowest, key=lambda name: lowest[name])]
        for each in rated:
            trackers[each.name].take(winner[each.name], winner[each.name].elo)

    def _export(self, snapshots: Mapping[str, Snapshot], folder: Path) -> Models:
        stores = {each.name: each.store for each in self._trainers.values() if each.store}
        models = {name: stores[name].model(each) for name, each in snapshots.items()}
        return write_models(models, folder)

    def _play(self, players: dict[str, Models]) -> Standings:
        """The last model meets all others first, as those games decide the most."""
        budget = _SHARE * sum(each.step for each in self._trainers.values())
        pairs = list(combinations(players, 2))
        means = [each.summaries.returns.latest() for each in self._rated]
        length = max((mean.length for mean in means if mean), default=1)
        episodes = int(
            np.clip(budget / len(pairs) / 4 / max(length, 1), _LEAST_EPISODES, _MOST_EPISODES)
        )
        pairings: list[Pairing] = []
        for first, second in pairs:
            if not pairings or self._steps < budget:
                pairings.append(
                    self._meet({first: players[first], second: players[second]}, episodes)
                )
        last = pairs[0][0]
        script = {**players[last], **{each.name: _HEURISTIC for each in self._rated}}
        with suppress(GameError):  # most games have no heuristic that can be asked
            pairings.append(self._meet({last: players[last], _HEURISTIC: script}, episodes))
        return Standings(pairings=pairings)

    def _meet(self, pair: Mapping[str, Models], episodes: int) -> Pairing:
        """As in training, the last reward of an episode says who has won. Both sides report it."""
        results = Counter[float]()
        for home in 0, 1:
            rollout = self._rollout(list(pair.values()), home, episodes)
            for (side, _), ended in rollout.episodes.items():
                results.update(np.sign(each.last_reward) * (1 - 2 * side) for each in ended)
        wins, draws, losses = (results[sign] / 2 / self._team_size for sign in (1, 0, -1))
        first, second = pair
        return Pairing(first=first, second=second, wins=wins, draws=draws, losses=losses)

    def _rollout(self, sides: list[Models], home: int, episodes: int) -> EvalRollout:
        """`sides[home]` plays the team with the lowest id, and the other plays all the rest."""
        keys = {key for each in self._rated for key in each.teams}
        home_team = min(map(team_of, keys))

        def role_of(key: str, _: Collection[str]) -> Role:
            side = home if team_of(key) == home_team else 1 - home
            return Role(
                sides[side].get(behavior_name(key), "random"), side if key in keys else None
            )

        options = self._context.options
        seed = (options.env_settings.seed + self._steps) % 2**31
        parameters = samplers(options.final_parameters, seed)
        settings = EvaluationSettings(episodes=episodes)
        rollout = EvalRollout(self._games, parameters, role_of, settings, seed)
        while not rollout.over:
            if self._context.stop.is_set():
                raise GameQuit
            for report in rollout.step():
                self._count(report)
        return rollout

    def _count(self, report: Report) -> None:
        for steps in report.decisions.values():
            self._steps += len(steps.agent)
            if steps.group.all():
                self._team_size = max(self._team_size, len(steps.group) / len(set(steps.group)))
