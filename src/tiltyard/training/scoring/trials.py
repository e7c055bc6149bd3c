"""Models of `auto` play in the games of the run, without exploring. So it works in the Editor."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from tiltyard.config.parameters import samplers
from tiltyard.config.run import EvaluationSettings
from tiltyard.core.games import Games
from tiltyard.core.specs import behavior_name
from tiltyard.core.steps import idle_actions
from tiltyard.evaluation.best_model import BestModelTracker
from tiltyard.evaluation.episodes import Estimate, estimate
from tiltyard.evaluation.rollout import EvalRollout, Role
from tiltyard.evaluation.verdict import Evidence
from tiltyard.training.context import Context
from tiltyard.training.scoring.outcome import target_of
from tiltyard.training.trainer import Trainer

log = logging.getLogger(__name__)

_SHARE = 0.1  # of the run's steps, for each model
_LEAST_EPISODES, _MOST_EPISODES = 12, 300


class Trials:
    """Nothing is learned from these episodes. `trainers` is the loop's own, and grows with it."""

    def __init__(self, games: Games, trainers: Mapping[str, Trainer], context: Context) -> None:
        self._games = games
        self._trainers = trainers
        self._context = context

    @property
    def _is_possible(self) -> bool:
        """A reset would cost other trainers their rollouts. In self-play a return says little."""
        settings = [each.settings for each in self._trainers.values()]
        return all(s.traits.self_tuning and not s.self_play for s in settings)

    def during_training(self, name: str) -> float | None:
        """The mean return of this behavior's present model. The games then begin anew."""
        if not self._is_possible:
            return None
        for trainer in self._trainers.values():
            for game in range(self._games.count):
                trainer.reset_game(game)
                trainer.selector.reset_game(game)
        log.info("'%s' plays %d episodes without exploring.", name, self._episodes())
        returns = self._play(self._last_models()).get(name)
        self._restart(self._games)
        if returns:
            log.info("%s. Its model scores %s.", name, returns)
        return returns.mean if returns else None

    def settle(self, trackers: Mapping[str, BestModelTracker]) -> dict[str, float]:
        """The best model plays the last one, and the winner is the best. Returns their returns."""
        trainers = self._trainers.values()
        if not (self._is_possible and all(each.done for each in trainers)):
            return {}
        if not any(each.has_played and _is_in_doubt(each, self._context) for each in trainers):
            return {}
        passed = {n: t.score for n, t in trackers.items() if t.step == self._trainers[n].step}
        if len(passed) == len(trackers):  # the last trial has just chosen each of them
            return {name: score for name, score in passed.items() if score is not None}
        log.info("The best model and the last one now play %d episodes each.", self._episodes())
        last = self._last_models()
        best = {name: each.model() for name, each in trackers.items() if each.step is not None}
        of_last = self._play(last)
        of_best = self._play(last | best) if best else {}
        winners = {}
        for name, returns in of_last.items():
            trainer, tracker = self._trainers[name], trackers[name]
            if not trainer.has_played:
                continue
            winners[name] = returns.mean
            if name in best and name in of_best:
                message = "%s. The model of step %d scores %s, and the last one %s."
                log.info(message, name, tracker.step, of_best[name], returns)
                winners[name] = max(returns.mean, of_best[name].mean)
            if winners[name] == returns.mean:
                tracker.take(trainer.snapshot(), returns.mean)
        return winners

    def _last_models(self) -> dict[str, bytes]:
        trainers = self._trainers.values()
        return {each.name: each.store.model(each.snapshot()) for each in trainers if each.store}

    def _episodes(self) -> int:
        trainers = self._trainers.values()
        lengths = [mean.length for each in trainers if (mean := each.summaries.returns.latest())]
        steps = _SHARE * max(each.step for each in trainers)
        affordable = int(steps / max(*lengths, 1)) if lengths else 0
        return min(max(affordable, _LEAST_EPISODES), _MOST_EPISODES)

    def _play(self, models: Mapping[str, bytes]) -> dict[str, Estimate]:
        """The result is empty if the run is being stopped."""
        options = self._context.options
        self._context.timers.enter("game")
        with TemporaryDirectory(prefix="tiltyard-") as scratch:
            paths = write_models(models, Path(scratch))

            def role_of(key: str, _: Collection[str]) -> Role:
                name = behavior_name(key)
                return Role(paths[name], 0) if name in paths else Role("random", None)

            seed = options.env_settings.seed
            parameters = samplers(options.final_parameters, seed)
            settings = EvaluationSettings(episodes=self._episodes())
            rollout = EvalRollout(self._games, parameters, role_of, settings, seed)
            while not rollout.over:
                if self._context.stop.is_set():
                    return {}
                rollout.step()
        episodes = {name: each for (_, name), each in rollout.episodes.items()}
        return {name: estimate([each.reward for each in ended]) for name, ended in episodes.items()}

    def _restart(self, games: Games) -> None:
        """So that the trainers see nothing of the episodes that the models have begun."""
        games.configure(self._context.curriculum.parameters, reset=True)
        waiting = set(range(games.count))
        while waiting and not self._context.stop.is_set():
            for report in games.receive():
                actions = {
                    key: idle_actions(report.specs[key].actions, steps.action_mask)
                    for key, steps in report.decisions.items()
                }
                games.send(report.game, actions)
                if report.after_reset:
                    waiting.discard(report.game)


def write_models(models: Mapping[str, bytes], folder: Path) -> dict[str, Path]:
    """The files have numbers, as the name of a behavior may not suit a file."""
    folder.mkdir(exist_ok=True)
    paths = {name: folder / f"{i}.onnx" for i, name in enumerate(models)}
    for name, model in models.items():
        paths[name].write_bytes(model)
    return paths


def _is_in_doubt(trainer: Trainer, context: Context) -> bool:
    """If it has chosen its own end, or if exploration may have made it look stuck."""
    if trainer.settings.ends_by_itself:
        return True
    evidence = Evidence.of(trainer.summaries.curve, trainer.step)
    if not evidence or evidence.is_rising:
        return False
    target, mean = target_of(trainer, context), trainer.summaries.returns.latest()
    misses_target = target is not None and mean is not None and mean.total < target
    return evidence.is_below_its_best or (misses_target and evidence.is_good)
