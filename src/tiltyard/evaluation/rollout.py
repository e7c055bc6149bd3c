"""Exported models play a game, as they would in Unity, and their episodes are counted."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tiltyard.config.run import EvaluationSettings
from tiltyard.core.games import Games
from tiltyard.core.specs import behavior_name
from tiltyard.core.steps import Actions, Report, Sampler, Source, Steps
from tiltyard.evaluation.episodes import Episode, EpisodeSample
from tiltyard.game.models.runner import ModelRunner

_MAX_IDLE_REPORTS = 10_000  # beyond `max_episode_steps`


class Role(NamedTuple):
    """The model that plays the agents of one behavior and team."""

    model: Path
    side: int | None  # which of the compared models its episodes count for, if any


# Takes a key such as `Name?team=0`, and all keys so far in order of appearance.
AssignRole = Callable[[str, Collection[str]], Role]


class EvalRollout:
    """Plays until each side and behavior has its episodes. Call `step` until it is `over`.

    It begins by resetting the games, so that they can serve one rollout after another. It also
    resets them to end episodes that were cut short, once no other episode that counts is running.
    """

    def __init__(
        self,
        games: Games,
        parameters: Mapping[str, Sampler],
        assign_role: AssignRole,
        settings: EvaluationSettings,
        seed: int,
    ) -> None:
        self._games = games
        self._parameters = parameters
        self._assign_role = assign_role
        self._settings = settings
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        self.keys: dict[str, None] = {}  # in order of appearance
        self._roles: dict[str, Role] = {}
        self._runners: dict[Source, ModelRunner] = {}
        self._samples: dict[tuple[int, str], EpisodeSample] = defaultdict(
            lambda: EpisodeSample(settings.episodes, settings.max_episode_steps)
        )
        self._ready_games: set[int] = set()  # those that have reported their reset
        self._idle_reports = 0  # since the last step of an episode that counts
        games.configure(parameters, reset=True)

    @property
    def over(self) -> bool:
        """Whether all episodes are played, or the agents that should play them have gone."""
        if self._idle_reports > self._settings.max_episode_steps + _MAX_IDLE_REPORTS:
            return True
        return bool(self._samples) and all(sample.complete for sample in self._samples.values())

    @property
    def episodes(self) -> dict[tuple[int, str], list[Episode]]:
        """The finished episodes, by side and behavior."""
        return {key: sample.episodes for key, sample in self._samples.items() if sample.episodes}

    def step(self) -> list[Report]:
        """Waits for the games' next reports, answers them with actions, and returns them."""
        reports = self._games.receive()
        for report in reports:
            if report.after_reset:
                self._ready_games.add(report.game)
                self._forget(report.game)
            actions = self._act(report) if report.game in self._ready_games else {}
            self._games.send(report.game, actions)
        samples = self._samples.values()
        if not any(s.in_progress for s in samples) and any(s.needs_reset for s in samples):
            self._reset_games()
        return reports

    def _reset_games(self) -> None:
        for game in self._ready_games:
            self._forget(game)
        self._ready_games.clear()
        reseeded = {  # or each reset would be followed by the same draws
            name: sampler._replace(seed=int(self._rng.integers(2**31)))
            for name, sampler in self._parameters.items()
        }
        self._games.configure(reseeded, reset=True)

    def _forget(self, game: int) -> None:
        for sample in self._samples.values():
            sample.discard_running(game)
        for source, runner in self._runners.items():
            if source[0] == game:
                runner.forget()

    def _act(self, report: Report) -> dict[str, Actions]:
        self.keys |= dict.fromkeys(sorted(report.specs))
        self._idle_reports += 1
        actions = {}
        for key in report.terminals | report.decisions:
            name = behavior_name(key)
            source = (report.game, key)
            if key not in self._roles:
                self._roles[key] = self._assign_role(key, self.keys)
            model, side = self._roles[key]
            if source not in self._runners:
                seed = self._seed + len(self._runners)
                self._runners[source] = ModelRunner(
                    model, f"'{name}'", report.specs[key], self._settings.deterministic, seed
                )
            terminals = _mark_non_finite(report.terminals.get(key))
            decisions = _mark_non_finite(report.decisions.get(key))
            if terminals:
                self._runners[source].forget(terminals.agent)
            if decisions:
                actions[key] = self._runners[source].decide(decisions)
            if side is not None and self._samples[side, name].add(source, terminals, decisions):
                self._idle_reports = 0
        return actions


def _mark_non_finite(steps: Steps | None) -> Steps | None:
    """Zeroes each row with a non-finite observation. A reward of NaN then drops its episode."""
    if not steps or all(np.isfinite(column).all() for column in steps.obs):
        return steps
    finite = np.all([np.isfinite(c).reshape(len(c), -1).all(1) for c in steps.obs], axis=0)
    obs = tuple(np.where(finite, column.T, 0).T for column in steps.obs)
    return steps._replace(obs=obs, reward=np.where(finite, steps.reward, np.float32("nan")))
