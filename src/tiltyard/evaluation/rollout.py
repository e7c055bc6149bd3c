"""Exported models play a game, as they would in Unity, and their episodes are counted."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tiltyard.config.run import EvaluationSettings
from tiltyard.core import tags
from tiltyard.core.errors import GameError
from tiltyard.core.games import Games
from tiltyard.core.specs import BehaviorSpec, behavior_name
from tiltyard.core.steps import Actions, Report, Sampler, Source, Stat, Steps
from tiltyard.evaluation.baselines import NO_HEURISTIC, Baseline, RandomRunner
from tiltyard.evaluation.episodes import Episode, EpisodeSample
from tiltyard.game.models.runner import ModelRunner
from tiltyard.metrics.game_stats import GameStats

_MAX_IDLE_REPORTS = 10_000  # beyond `max_episode_steps`
_ONE = Sampler("constant", (1.0,))

Stats = Mapping[str | None, list[Stat]]  # by the key that they concern


class Role(NamedTuple):
    """The model that plays the agents of one behavior and team."""

    model: Path | Baseline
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
        self._runners: dict[Source, ModelRunner | RandomRunner] = {}
        self._samples: dict[tuple[int, str], EpisodeSample] = defaultdict(
            lambda: EpisodeSample(settings.episodes, settings.max_episode_steps)
        )
        self._ready_games: set[int] = set()  # those that have reported their reset
        self._idle_reports = 0  # since the last step of an episode that counts
        self.stats: dict[tuple[int, str], GameStats] = defaultdict(GameStats)  # as `episodes`
        self._asked: set[Source] = set()  # for their heuristic, in the last answer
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
            actions = {}
            if report.game in self._ready_games:
                stats = tags.by_key(report.stats)
                self._check_heuristics(report, stats)
                actions = self._act(report, stats)
                self._ask_for_heuristics(report)
            self._games.send(report.game, actions)
        samples = self._samples.values()
        if not any(s.in_progress for s in samples) and any(s.needs_reset for s in samples):
            self._reset_games()
        return reports

    def _ask_for_heuristics(self, report: Report) -> None:
        """The request travels as a parameter, with the answer to this report."""
        keys = [key for key, role in self._roles.items() if role.model == "heuristic"]
        asked = {(report.game, key) for key in keys if key in report.decisions}
        if asked:
            self._asked |= asked
            requests = {tags.addressed(tags.HEURISTIC, key): _ONE for key in keys}
            is_starting = len(self._ready_games) < self._games.count
            unsent = self._parameters if is_starting else {}  # sending them again reseeds them
            self._games.configure({**unsent, **requests}, reset=False)

    def _check_heuristics(self, report: Report, stats: Stats) -> None:
        """A game that cannot be asked would take the random actions, and look like a heuristic."""
        if report.after_reset or not (report.decisions or report.terminals):
            return
        for game, key in [source for source in self._asked if source[0] == report.game]:
            self._asked.remove((game, key))
            answers = [stat.value for stat in stats.get(key, ()) if stat.tag == tags.HEURISTIC]
            if not answers:
                raise GameError(NO_HEURISTIC)
            if not all(answers):
                raise GameError(f"An agent of '{behavior_name(key)}' has no `heuristic` method.")

    def _reset_games(self) -> None:
        for game in self._ready_games:
            self._forget(game)
        self._ready_games.clear()
        self._parameters = {  # or each reset would be followed by the same draws
            name: sampler._replace(seed=int(self._rng.integers(2**31)))
            for name, sampler in self._parameters.items()
        }
        self._games.configure(self._parameters, reset=True)

    def _forget(self, game: int) -> None:
        self._asked = {source for source in self._asked if source[0] != game}
        for sample in self._samples.values():
            sample.discard_running(game)
        for source, runner in self._runners.items():
            if source[0] == game:
                runner.forget()

    def _act(self, report: Report, stats: Stats) -> dict[str, Actions]:
        self.keys |= dict.fromkeys(sorted(report.specs))
        self._idle_reports += 1
        actions, counted = {}, {}
        for key in report.terminals | report.decisions:
            name = behavior_name(key)
            source = (report.game, key)
            if key not in self._roles:
                self._roles[key] = self._assign_role(key, self.keys)
            model, side = self._roles[key]
            if source not in self._runners:
                self._runners[source] = self._runner(model, name, report.specs[key])
            terminals = _mark_non_finite(report.terminals.get(key))
            decisions = _mark_non_finite(report.decisions.get(key))
            if terminals:
                self._runners[source].forget(terminals.agent)
            if decisions:
                actions[key] = self._runners[source].decide(decisions)
            if side is not None:
                sample = self._samples[side, name]
                before = len(sample.episodes)
                if terminals:
                    counted[key] = sample.counts(source, terminals)
                if sample.add(source, terminals, decisions):
                    self._idle_reports = 0
                if terminals:
                    ended = sample.episodes[before:]
                    self.stats[side, name].add_episodes(len(ended), sum(e.reward for e in ended))
        self._add_stats(stats, counted)
        return actions

    def _runner(
        self, model: Path | Baseline, name: str, spec: BehaviorSpec
    ) -> ModelRunner | RandomRunner:
        seed = self._seed + len(self._runners)
        if isinstance(model, Path):
            return ModelRunner(model, f"'{name}'", spec, self._settings.deterministic, seed)
        return RandomRunner(spec.actions, seed)  # a heuristic ignores these actions

    def _add_stats(self, stats: Stats, counted: Mapping[str, list[bool]]) -> None:
        """`counted` has, by key, whether each episode that has just ended counts.

        Where two models meet, only the terms of the rewards show whose they are.
        """
        sides = {role.side for role in self._roles.values()} - {None}
        for key, each in stats.items():
            if key and key in counted and (side := self._roles[key].side) is not None:
                terms = [stat for stat in each if stat.tag != tags.HEURISTIC]
                self.stats[side, behavior_name(key)].add_at_ends(terms, [counted[key]])
            elif key is None and len(sides) == 1:
                for sample in self._samples:
                    self.stats[sample].add_at_ends(each, list(counted.values()))


def _mark_non_finite(steps: Steps | None) -> Steps | None:
    """Zeroes each row with a non-finite observation. A reward of NaN then drops its episode."""
    if not steps or all(np.isfinite(column).all() for column in steps.obs):
        return steps
    finite = np.all([np.isfinite(c).reshape(len(c), -1).all(1) for c in steps.obs], axis=0)
    obs = tuple(np.where(finite, column.T, 0).T for column in steps.obs)
    return steps._replace(obs=obs, reward=np.where(finite, steps.reward, np.float32("nan")))
