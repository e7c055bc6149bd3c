"""One update of a behavior, as a pure function: algorithm, reward models, then cloning."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Demonstration
from tiltyard.learn.algorithms.base import Networks, UpdateContext, UpdateJob
from tiltyard.learn.algorithms.registry import ALGORITHMS
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.cloning import Cloning
from tiltyard.learn.footprint import check_networks
from tiltyard.learn.optimization import NotFiniteError, Stats, TrainState
from tiltyard.learn.rewards.base import Signal, SignalState
from tiltyard.learn.rewards.curiosity import Curiosity
from tiltyard.learn.rewards.gail import GAIL
from tiltyard.learn.rewards.own import OwnSignal
from tiltyard.learn.rewards.rnd import RND
from tiltyard.nets.models import actor_normalizers
from tiltyard.nets.normalizer import Normalizers

SKIPPED = "Policy/Skipped Updates"


class LearnerState(NamedTuple):
    """All that a behavior has learned. Paths in this tree name the tensors of a checkpoint."""

    networks: Networks
    adam: Any
    target: Any
    normalizers: Normalizers
    signals: dict[str, SignalState]
    cloning: Any  # the state of its optimizer

    @property
    def train_state(self) -> TrainState:
        """The part that the algorithm updates."""
        return TrainState(networks=self.networks, adam=self.adam, target=self.target)

    def on_device(self, device: Any) -> Self:
        """With all but the normalizers on `device`. They stay on the host, in float64."""
        moved: Self = jax.device_put(self._replace(normalizers=(), signals={}), device)
        signals = {
            name: signal._replace(model=jax.device_put(signal.model, device))
            for name, signal in self.signals.items()
        }
        return moved._replace(normalizers=self.normalizers, signals=signals)


class Updater:
    """The parts of a behavior that learn. `demos` has what `settings.demos` names."""

    def __init__(
        self, spec: BehaviorSpec, settings: BehaviorSettings, demos: Mapping[str, Demonstration]
    ) -> None:
        self.spec = spec
        self.settings = settings
        self.algorithm = ALGORITHMS[settings.trainer_type](spec, settings)
        tables = {name: Table.of_demonstration(spec, demo) for name, demo in demos.items()}
        wanted = settings.reward_signals
        self._signals: dict[str, Signal] = {}
        if wanted.curiosity:
            self._signals["curiosity"] = Curiosity(spec, settings, wanted.curiosity)
        if wanted.rnd:
            self._signals["rnd"] = RND(spec, settings, wanted.rnd)
        if wanted.gail:
            self._signals["gail"] = GAIL(spec, settings, wanted.gail, tables["gail"])
        for name, own in (wanted.model_extra or {}).items():
            self._signals[name] = OwnSignal(name, spec, settings, own)
        to_clone = tables.get("behavioral_cloning")
        self._cloning = Cloning(spec, settings, to_clone) if to_clone else None
        if tables:
            self.algorithm.add_demonstrations(to_clone or tables["gail"])

    def initial_state(self, rng: np.random.Generator) -> LearnerState:
        """Untrained. Networks that are too large are refused before any is made."""
        check_networks(self._initial_state, self.spec, self.settings)
        return self._initial_state(rng)

    def _initial_state(self, rng: np.random.Generator) -> LearnerState:
        trained = self.algorithm.initial_state(rng)
        signals = {}
        for name, signal in self._signals.items():
            try:
                signals[name] = signal.initial_state(rng)
            except ConfigError as error:
                raise ConfigError(f"in the settings of `{name}`, {error}") from error
        return LearnerState(
            **trained._asdict(),
            normalizers=actor_normalizers(self.spec, self.settings),
            signals=signals,
            cloning=TrainState.create(trained.networks.actor).adam if self._cloning else None,
        )

    def update(
        self, state: LearnerState, job: UpdateJob, context: UpdateContext
    ) -> tuple[LearnerState, Stats]:
        """An update whose result is not finite changes nothing, and reports only `SKIPPED`."""
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                return self._update(state, job, context)
        except NotFiniteError:
            return state, {SKIPPED: 1}

    def _update(
        self, state: LearnerState, job: UpdateJob, context: UpdateContext
    ) -> tuple[LearnerState, Stats]:
        rewards, stats = {}, {}
        for name, settings in self.settings.reward_signals.active.items():
            if name in self._signals:
                raw = self._signals[name].rewards(state.signals[name], job.table, job.rows)
                stats[reward_tag(name)] = settings.strength * float(raw[job.rows].mean())
            else:
                raw = job.table.reward[job.table.next]
            rewards[name] = settings.strength * raw

        trained, losses = self.algorithm.update(state.train_state, job, rewards, context)
        stats |= losses

        signals = {}
        for name, signal in self._signals.items():
            signals[name], losses = signal.update(state.signals[name], job, context)
            stats |= losses
        state = state._replace(**trained._asdict(), signals=signals)

        if self._cloning:
            actor = TrainState(networks=state.networks.actor, adam=state.cloning)
            actor, losses = self._cloning.update(actor, job.cloning_runs, context)
            networks = state.networks._replace(actor=actor.networks)
            state = state._replace(networks=networks, cloning=actor.adam)
            stats |= losses
        return state, stats


def reward_tag(signal: str) -> str:
    """The TensorBoard tag of a signal's reward."""
    return f"Policy/{signal.capitalize()} Reward"
