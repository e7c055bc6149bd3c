"""Evaluation during training: on another thread, with games in processes of their own."""

import threading
from collections import Counter
from collections.abc import Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tiltyard.config.parameters import samplers
from tiltyard.config.run import EvaluationSettings, RunOptions
from tiltyard.core.errors import ConfigError, GameError, listing
from tiltyard.core.games import Games
from tiltyard.core.specs import BehaviorSpec, behavior_name
from tiltyard.envs import sources
from tiltyard.envs.turns import in_turns
from tiltyard.evaluation.episodes import Episode
from tiltyard.evaluation.opponents import JointReturns, are_opposed, declares_teams
from tiltyard.evaluation.rollout import EvalRollout, Role
from tiltyard.learn.policy import Weights
from tiltyard.nets.export import export

_SEED_OFFSET = 2**20  # beyond the seeds of the games that are trained on


class Result(NamedTuple):
    """One behavior's part of an evaluation."""

    episodes: list[Episode]
    teams: int  # that the model has played; agents that co-operate are one


Candidates = Mapping[str, tuple[Weights, BehaviorSpec]]


class AsyncEvaluator:
    """Plays models in games that stay open. It uses none of training's random generators."""

    def __init__(self, options: RunOptions, settings: EvaluationSettings, logs: Path) -> None:
        env, self._settings, self._logs = options.env_settings, settings, logs
        if not (path := settings.env_path or env.env_path):
            raise ConfigError(
                "The Editor is one game, so evaluation needs another: give a player with "
                "--eval-env. Without `evaluation` the best model is chosen by the training reward."
            )
        own = {
            "env_path": path,
            "env_args": settings.env_args or (env.env_args if path == env.env_path else None),
            "num_envs": settings.num_envs,
            "base_port": env.base_port + env.num_envs,
            "seed": (env.seed + _SEED_OFFSET) % 2**31,
            "wait_for_play": False,
        }
        self._options = options.model_copy(update={"env_settings": env.model_copy(update=own)})
        self._thread, self._closing = ThreadPoolExecutor(1, "tiltyard-evaluator"), threading.Event()
        self._opposed = declares_teams(self._options)
        self._rewarded = False  # until then, nothing shows that agents co-operate
        self._games: Games | None = self._open()

    def submit(self, candidates: Candidates) -> Future[dict[str, Result]]:
        return self._thread.submit(self._evaluate, candidates)

    def close(self) -> None:
        self._closing.set()
        self._thread.shutdown()
        self._close_games()

    def _open(self) -> Games:
        return in_turns(sources.open_games(self._options, None, self._logs, apart=True))

    def _close_games(self) -> None:
        games, self._games = self._games, None
        if games:
            games.close()

    def _evaluate(self, candidates: Candidates) -> dict[str, Result]:
        with TemporaryDirectory(prefix="tiltyard-") as scratch:
            models = {name: Path(scratch, f"{i}.onnx") for i, name in enumerate(candidates)}
            for name, ((actor, scalings), spec) in candidates.items():
                models[name].write_bytes(export(actor.for_play(), scalings, spec))
            try:
                return self._play(models)
            except BaseException:
                self._close_games()  # the next evaluation starts them anew
                raise

    def _play(self, models: Mapping[str, Path]) -> dict[str, Result]:
        def role_of(key: str, _: Collection[str]) -> Role:
            if (name := behavior_name(key)) not in models:
                raise UntrainedError(
                    f"Its game has '{name}', but only {listing(models)} is trained."
                )
            return Role(models[name], 0)

        self._games = self._games or self._open()
        seed = self._options.env_settings.seed
        parameters = samplers(self._options.final_parameters, seed)
        rollout = EvalRollout(self._games, parameters, role_of, self._settings, seed)
        joint = JointReturns()
        while not (rollout.over or self._closing.is_set()):
            reports = rollout.step()
            if not self._opposed:
                joint.see(reports)
        teams = Counter(map(behavior_name, rollout.keys))
        if not self._opposed:  # once seen it holds, so that the scores of a run stay comparable
            returns = joint.table(list(rollout.keys))
            self._opposed = are_opposed([returns])
            self._rewarded |= bool(returns.any())
        if self._rewarded and not self._opposed:
            teams = Counter(teams.keys())
        return {name: Result(each, teams[name]) for (_, name), each in rollout.episodes.items()}


class UntrainedError(GameError):
    """A behavior that may yet appear in training."""
