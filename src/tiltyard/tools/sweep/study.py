"""`tiltyard sweep`: Optuna chooses settings and prunes trials. See docs/tuning.md."""

import logging
import threading
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import TrialState

from tiltyard.checkpoints.lock import locked
from tiltyard.cluster.ray_cluster import RayCluster
from tiltyard.config.load import dump, load
from tiltyard.config.run import RunOptions
from tiltyard.config.sweep import SweepSettings
from tiltyard.core import files
from tiltyard.core.errors import ConfigError, GameError
from tiltyard.core.interrupts import Interrupts
from tiltyard.envs.process_guard import ProcessGuard
from tiltyard.envs.sources import check_for_a_cluster
from tiltyard.tools.sweep.journal import open_journal
from tiltyard.tools.sweep.ray_trials import RayTrial, RayTrials
from tiltyard.tools.sweep.space import Space
from tiltyard.tools.sweep.trial import GRACE_S, Scores, TrialRun, final_score

log = logging.getLogger(__name__)

FORMAT_VERSION = 1  # of the folder, and of the attributes in the journal
_JOURNAL = "study.log"
_BEST = "best.yaml"
_RANDOM_TRIALS = 8
_UNPRUNED_TRIALS = 3
_MAX_FAILURES = 3  # before any trial has worked
_MILESTONES = 20  # the pruner compares trials at each twentieth of max_steps
_WARMUP_MILESTONES = 5
_POLL_S = 0.5


@dataclass
class _Running:
    """A trial that is under way."""

    trial: optuna.Trial
    run: TrialRun | RayTrial
    scores: Scores
    max_steps: int
    milestones: int = 0  # that have been reported
    pruned: bool = False


def sweep(options: RunOptions) -> None:
    """Run the trials that `options.sweep` asks for, and write the best one's configuration."""
    run = options.checkpoint_settings
    settings = options.sweep
    if not settings:
        raise ConfigError(
            "The configuration has no ranges to sweep. Add a section such as:\n"
            "sweep:\n  ranges:\n"
            "    hyperparameters.learning_rate: {low: 1e-5, high: 1e-2, log: true}"
        )
    if not options.env_settings.env_path:
        raise ConfigError("A sweep starts the game many times, so it needs --env, not the Editor.")
    folder = Path(run.write_path)
    env = options.env_settings  # on a cluster a trial plays its games on its own node
    without_ray = env.model_copy(update={"ray_address": None, "ray_cpus": None})
    space = Space(options.model_copy(update={"env_settings": without_ray}), settings.ranges)
    if run.resume and not (folder / _JOURNAL).is_file():
        raise ConfigError(f"There is no sweep in {folder} to resume.")
    if not run.resume and any(folder.glob("*")):
        raise ConfigError(
            f"{folder} already exists. Use --resume to go on with a sweep, or another --run-id."
        )
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with Interrupts() as interrupts, ExitStack() as stack:
        ray_trials = None
        if env.ray_address:
            check_for_a_cluster(options, None)
            cluster = stack.enter_context(closing(RayCluster(env.ray_address, env.timeout_wait)))
            while not (cluster.nodes or interrupts.stop.is_set()):
                cluster.poll()
            ray_trials = RayTrials(options, cluster)
        stack.enter_context(locked(folder / "sweep.lock", folder))
        with closing(_Sweep(options, settings, space, folder, ray_trials)) as trials:
            trials.run(interrupts.stop)
        trials.report_best()


class _Sweep:
    """An Optuna study and its running trials. Interrupted trials are queued again."""

    def __init__(
        self,
        options: RunOptions,
        settings: SweepSettings,
        space: Space,
        folder: Path,
        ray_trials: RayTrials | None,
    ) -> None:
        self._settings = settings
        self._space = space
        self._folder = folder
        self._ray_trials = ray_trials
        self._running: dict[int, _Running] = {}  # by slot
        self._guard = ProcessGuard()
        self._failures = 0
        storage = open_journal(folder / _JOURNAL)
        self._study = study = optuna.create_study(
            storage=storage,
            pruner=optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, _WARMUP_MILESTONES),
            study_name="sweep",
            direction="maximize",
            load_if_exists=True,
        )
        ranges = settings.model_dump(mode="json")["ranges"]
        if study.user_attrs.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise ConfigError(f"{folder} is from a newer Tiltyard. Upgrade to resume it.")
        if study.user_attrs.get("ranges", ranges) != ranges and self._ended:
            raise ConfigError(f"{folder} was begun with other ranges. Use another --run-id.")
        study.set_user_attr("format_version", FORMAT_VERSION)
        study.set_user_attr("ranges", ranges)
        given = options.env_settings.seed  # with the trials so far, or a resume would repeat them
        seed = None if given == -1 else (given + len(study.trials)) % 2**32
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        for unfinished in study.get_trials(states=[TrialState.RUNNING]):
            study.enqueue_trial(unfinished.params, unfinished.user_attrs | {"ended": False})
            trial_id = storage.get_trial_id_from_study_id_trial_number(
                storage.get_study_id_from_name(study.study_name), unfinished.number
            )
            storage.set_trial_user_attr(trial_id, "ended", False)  # if only its result was lost
            study.tell(unfinished.number, state=TrialState.FAIL)

    @property
    def _ended(self) -> list[optuna.trial.FrozenTrial]:
        """The ended trials, except those that were interrupted or failed before any had worked."""
        trials = self._study.get_trials(deepcopy=False)
        return [t for t in trials if t.state.is_finished() and t.user_attrs.get("ended")]

    def run(self, stop: threading.Event) -> None:
        wanted = self._settings
        while not stop.is_set() and (self._running or len(self._ended) < wanted.trials):
            for slot in range(wanted.parallel):
                if slot in self._running:
                    self._poll(slot)
                begun = len(self._ended) + len(self._running)
                if slot not in self._running and begun < wanted.trials:
                    self._start(slot)
            stop.wait(_POLL_S)
        if stop.is_set():
            log.info("Interrupted. --resume goes on, with the trials that were under way.")

    def report_best(self) -> None:
        if self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]):
            self._write_best()
            best = self._study.best_trial
            log.info("The best is %s, at %.3f: %s.", _name(best), best.value, _listed(best.params))
            log.info("Its configuration is %s", self._folder / _BEST)

    def close(self) -> None:
        for each in self._running.values():
            each.run.request_stop()
        for each in self._running.values():
            each.run.stop(GRACE_S)
        self._guard.close()

    def _start(self, slot: int) -> None:
        trial = self._study.ask(self._space.distributions)
        trial.set_user_attr("run", trial.user_attrs.get("run", f"trial-{trial.number}"))
        log.info("Starting %s: %s.", _name(trial), _listed(trial.params))
        tree = self._space.configuration(trial.params)
        try:
            options = load(tree, {})
        except ConfigError as error:  # values that do not go together
            self._fail(trial, str(error))
            return
        behavior = self._settings.behavior or min(options.behaviors, default="")
        folder = self._folder / _name(trial)
        run: TrialRun | RayTrial
        if self._ray_trials:
            run = self._ray_trials.start(folder, tree, slot)
        else:
            run = TrialRun(folder, tree, slot, self._guard)
        scores = Scores(folder, self._settings.behavior, options.evaluation is not None)
        steps = options.settings_for(behavior).planned_steps
        self._running[slot] = _Running(trial, run, scores, steps)

    def _poll(self, slot: int) -> None:
        each = self._running[slot]
        trial = each.trial
        status = each.run.exit_status  # first, so that no score is missed
        scores = each.scores.read()
        reached = min(max(scores, default=0) * _MILESTONES // each.max_steps, _MILESTONES)
        for milestone in range(each.milestones + 1, reached + 1):
            known = [
                x for step, x in scores.items() if step * _MILESTONES <= milestone * each.max_steps
            ]
            if known:
                trial.report(known[-1], milestone)
        if status is None:
            may_prune = self._settings.prune and not each.pruned
            if may_prune and each.milestones < reached < _MILESTONES and trial.should_prune():
                each.pruned = True
                each.run.request_stop()
            each.milestones = max(reached, each.milestones)  # a resumed trial goes back a little
            return
        del self._running[slot]
        if each.pruned:
            self._tell(trial, None, TrialState.PRUNED)
            score = final_score(scores)
            log.info("%s was pruned at step %d, at %.3f.", _name(trial), max(scores), score)
        elif status or not scores:
            nothing = "Too few episodes of that behavior ended, so it has no score."
            self._fail(trial, f"{each.run.error if status else nothing} See {each.run.log}")
        else:
            self._tell(trial, final_score(scores), TrialState.COMPLETE)
            self._write_best()
            log.info("%s scored %.3f.", _name(trial), final_score(scores))

    def _fail(self, trial: optuna.Trial, problem: str) -> None:
        log.warning("%s failed. %s", _name(trial), problem)
        if self._ended:
            self._tell(trial, None, TrialState.FAIL)
            return
        self._study.tell(trial, state=TrialState.FAIL)
        self._failures += 1
        if self._failures >= _MAX_FAILURES:
            raise GameError(f"The first trials have all failed. {problem}")

    def _tell(self, trial: optuna.Trial, score: float | None, state: TrialState) -> None:
        trial.set_user_attr("ended", True)
        self._study.tell(trial, score, state)

    def _write_best(self) -> None:
        best = self._study.best_trial
        header = f"# {_name(best)} of a sweep, which scored {best.value:.6g}\n"
        options = load(self._space.configuration(best.params), {})
        files.write(self._folder / _BEST, (header + dump(options)).encode())


def _name(trial: Any) -> str:
    return str(trial.user_attrs["run"])


def _listed(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{key} {x:.3g}" if isinstance(x, float) else f"{key} {x}" for key, x in values.items()
    )
