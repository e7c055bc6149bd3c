"""Exported models play a game, as they would in Unity, and their episodes are counted."""

from collections.abc import Callable, Collection, Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tiltyard.config.run import EvaluationSettings
from tiltyard.core.games import Games
from tiltyard.core.specs import behavior_name
from tiltyard.core.steps import Actions, Report, Sampler, Source, Steps
from tiltyard.evaluation.episodes import Episode, Sample
from tiltyard.game.models.runner import ModelRunner

_PATIENCE = 10_000  # exchanges


class Role(NamedTuple):
    model: Path
    side: int | None  # for whom its episodes count, if for anyone


Cast = Callable[[str, Collection[str]], Role]  # of a key, and all that have appeared, in order


class EvalRollout:
    """It begins by resetting the games, so they can serve one match after another.

    It also resets them to end episodes that were cut short, once no other that counts is under way.
    """

    def __init__(
        self,
        games: Games,
        parameters: Mapping[str, Sampler],
        cast: Cast,
        rules: EvaluationSettings,
        seed: int,
    ) -> None:
        self._games, self._cast, self._rules, self._seeds = games, cast, rules, count(seed)
        self.keys: dict[str, None] = {}
        self._roles: dict[str, Role] = {}
        self._runners: dict[Source, ModelRunner] = {}
        self._samples: dict[tuple[int, str], Sample] = {}
        self._begun: set[int] = set()  # games
        self._silence = 0  # exchanges since a record that counts
        self._parameters, self._rng = parameters, np.random.default_rng(seed)
        games.configure(parameters, reset=True)

    @property
    def over(self) -> bool:
        """Also if the agents whose episodes are lacking have left for good."""
        complete = self._samples and all(sample.complete for sample in self._samples.values())
        return bool(complete) or self._silence > self._rules.max_episode_steps + _PATIENCE

    @property
    def episodes(self) -> dict[tuple[int, str], list[Episode]]:
        """By side and behavior."""
        return {who: sample.episodes for who, sample in self._samples.items() if sample.episodes}

    def step(self) -> list[Report]:
        reports = self._games.receive()
        for report in reports:
            if report.after_reset:
                self._begun.add(report.game)
                self._forget(report.game)
            self._games.send(report.game, self._play(report) if report.game in self._begun else {})
        samples = self._samples.values()
        if not any(s.under_way for s in samples) and any(s.needs_reset for s in samples):
            self._reset_games()
        return reports

    def _reset_games(self) -> None:
        for game in self._begun:
            self._forget(game)
        self._begun.clear()
        reseeded = {  # or each reset would be followed by the same draws
            name: sampler._replace(seed=int(self._rng.integers(2**31)))
            for name, sampler in self._parameters.items()
        }
        self._games.configure(reseeded, reset=True)

    def _forget(self, game: int) -> None:
        for sample in self._samples.values():
            sample.void(game)
        for source, runner in self._runners.items():
            if source[0] == game:
                runner.forget()

    def _play(self, report: Report) -> dict[str, Actions]:
        self.keys |= dict.fromkeys(sorted(report.specs))
        self._silence += 1
        answer = {}
        for key in report.terminals | report.decisions:
            name, source = behavior_name(key), (report.game, key)
            if key not in self._roles:
                self._roles[key] = self._cast(key, self.keys)
            (model, side), rules = self._roles[key], self._rules
            if source not in self._runners:
                self._runners[source] = ModelRunner(
                    model, f"'{name}'", report.specs[key], rules.deterministic, next(self._seeds)
                )
            terminals, decisions = (
                _screened(each.get(key)) for each in (report.terminals, report.decisions)
            )
            if terminals:
                self._runners[source].forget(terminals.agent)
            if decisions:
                answer[key] = self._runners[source].decide(decisions)
            if side is not None:
                if (side, name) not in self._samples:
                    self._samples[side, name] = Sample(rules.episodes, rules.max_episode_steps)
                if self._samples[side, name].see(source, terminals, decisions):
                    self._silence = 0
        return answer


def _screened(steps: Steps | None) -> Steps | None:
    """An observation that is not finite becomes zeros, and its reward NaN, which marks it."""
    if not steps or all(np.isfinite(column).all() for column in steps.obs):
        return steps
    sound = np.all([np.isfinite(c).reshape(len(c), -1).all(1) for c in steps.obs], axis=0)
    obs = tuple(np.where(sound, column.T, 0).T for column in steps.obs)
    return steps._replace(obs=obs, reward=np.where(sound, steps.reward, np.float32("nan")))
