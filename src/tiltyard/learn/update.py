"""One update of a behavior: its algorithm, then its reward models, then cloning."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Demonstration
from tiltyard.learn.algorithms.auto.algorithm import Auto
from tiltyard.learn.algorithms.base import Algorithm, Networks, UpdateContext, UpdateJob
from tiltyard.learn.algorithms.poca import POCA
from tiltyard.learn.algorithms.ppo import PPO
from tiltyard.learn.algorithms.sac import SAC
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.cloning import Cloning
from tiltyard.learn.footprint import check_networks
from tiltyard.learn.optimization import NotFiniteError, Stats, TrainState
from tiltyard.learn.rewards.base import Learned, Signal
from tiltyard.learn.rewards.curiosity import Curiosity
from tiltyard.learn.rewards.gail import GAIL
from tiltyard.learn.rewards.own import OwnSignal
from tiltyard.learn.rewards.rnd import RND
from tiltyard.nets.models import actor_normalizers
from tiltyard.nets.normalizer import Normalizers

SKIPPED = "Policy/Skipped Updates"
_ALGORITHMS: dict[str, type[PPO | SAC | Auto]] = {
    "ppo": PPO,
    "poca": POCA,
    "sac": SAC,
    "auto": Auto,
}


class LearnerState(NamedTuple):
    """A learner's whole state. Paths in this tree name the tensors of a checkpoint."""

    networks: Networks
    adam: Any
    target: Any
    normalizers: Normalizers
    signals: dict[str, Learned]
    cloning: Any  # its optimiser


class Updater:
    def __init__(
        self, spec: BehaviorSpec, settings: BehaviorSettings, demos: Mapping[str, Demonstration]
    ) -> None:
        """`demos` has what `settings.demos` names."""
        self._spec, self._settings = spec, settings
        self.algorithm: Algorithm = _ALGORITHMS[settings.trainer_type](spec, settings)
        tables = {name: Table.of_demonstration(spec, demo) for name, demo in demos.items()}
        wanted, self._signals = settings.reward_signals, dict[str, Signal]()
        if wanted.curiosity:
            self._signals["curiosity"] = Curiosity(spec, settings, wanted.curiosity)
        if wanted.rnd:
            self._signals["rnd"] = RND(spec, settings, wanted.rnd)
        if wanted.gail:
            self._signals["gail"] = GAIL(spec, settings, wanted.gail, tables["gail"])
        for name, own in (wanted.model_extra or {}).items():
            self._signals[name] = OwnSignal(name, spec, settings, own)
        shown = tables.get("behavioral_cloning")
        self._cloning = Cloning(spec, settings, shown) if shown else None
        if tables and isinstance(self.algorithm, Auto):
            self.algorithm.show(shown or tables["gail"])

    def initial(self, rng: np.random.Generator) -> LearnerState:
        """Untrained. Networks that are too large are refused before any is made."""
        check_networks(self._initial, self._spec, self._settings)
        return self._initial(rng)

    def _initial(self, rng: np.random.Generator) -> LearnerState:
        state, signals = self.algorithm.initial(rng), {}
        for name, signal in self._signals.items():
            with _within(f"the settings of `{name}`"):
                signals[name] = signal.initial(rng)
        moments = actor_normalizers(self._spec, self._settings)
        cloning = TrainState.fresh(state.networks.actor).adam if self._cloning else None
        return LearnerState(*state, moments, signals, cloning)

    def update(
        self, known: LearnerState, job: UpdateJob, context: UpdateContext
    ) -> tuple[LearnerState, Stats]:
        """One whose result is not finite changes nothing, and reports only `SKIPPED`."""
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                return self._update(known, job, context)
        except NotFiniteError:
            return known, {SKIPPED: 1}

    def _update(
        self, known: LearnerState, job: UpdateJob, context: UpdateContext
    ) -> tuple[LearnerState, Stats]:
        table, rows, *_ = job
        rewards, stats = {}, {}
        for name, settings in self._settings.reward_signals.active.items():
            if name in self._signals:
                raw = self._signals[name].rewards(known.signals[name], table, rows)
                stats[reward_tag(name)] = settings.strength * float(raw[rows].mean())
            else:
                raw = table.reward[table.next]
            rewards[name] = settings.strength * raw
        state, more = self.algorithm.update(TrainState(*known[:3]), job, rewards, context)
        stats |= more

        signals, (actor, critic), cloning = {}, state.networks, known.cloning
        for name, signal in self._signals.items():
            signals[name], more = signal.learn(known.signals[name], job, context)
            stats |= more
        if self._cloning:
            cloned, more = self._cloning.learn(
                TrainState(actor, cloning), job.cloning_runs, context
            )
            actor, cloning, stats = cloned.networks, cloned.adam, stats | more
        networks = Networks(actor, critic)
        return LearnerState(networks, *state[1:], known.normalizers, signals, cloning), stats


def reward_tag(signal: str) -> str:
    """An update reports a learned signal's reward for each step."""
    return f"Policy/{signal.capitalize()} Reward"


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"in {place}, {error}") from error
