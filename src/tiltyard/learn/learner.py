"""All that one behavior learns, and when it learns it."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.errors import TiltyardError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.learn.experience import Experience
from tiltyard.learn.policy import Policy
from tiltyard.learn.ppo import PPO, Networks, State, value_tag
from tiltyard.nets.export import export
from tiltyard.nets.normalizer import Moments, scalings

Update = tuple[State, dict[str, float]]


class Knowledge(NamedTuple):
    """The learner's whole state. Paths in this tree name the tensors of a checkpoint."""

    networks: Networks
    adam: Any
    normalizers: tuple[Moments | None, ...]  # by sensor


class Learner:
    def __init__(
        self,
        spec: BehaviorSpec,
        settings: BehaviorSettings,
        seed: np.random.SeedSequence,
        device: Any,
        stop: threading.Event,
    ) -> None:
        self._spec, self._device, self._stop = spec, device, stop
        network = settings.network_settings
        building, acting, self._rng = map(np.random.default_rng, seed.spawn(3))
        self.experience = Experience(spec, settings.time_horizon)
        self.policy = Policy(spec, acting, network.deterministic)
        self._ppo = PPO(spec, settings)
        self.rollout_size = self._ppo.rollout_size
        self._threaded, self._thread = settings.threaded, ThreadPoolExecutor(1, "tiltyard-learner")
        self._compiling: Future[None] | None = None
        self._running: Future[Update] | None = None
        self._absorbed = 0  # rows of the experience that the normalisers have seen
        sizes = [sensor.shape[0] for sensor in spec.observations]
        moments = tuple(Moments.initial(n) if network.normalize and n else None for n in sizes)
        self.restore(Knowledge(*self._ppo.initial(building), moments))

    @property
    def knowledge(self) -> Knowledge:
        return Knowledge(*self._state, self._moments)

    def restore(self, knowledge: Knowledge) -> None:
        self._state: State = jax.device_put(State(*knowledge[:2]), self._device)
        self._set_moments(knowledge.normalizers)

    def warm_up(self) -> None:
        """Compile the update on another core while the first rollout is played."""
        task = (self._state, self._scalings, self.experience.table)
        self._compiling = self._thread.submit(self._ppo.compile, *task)

    def learn(self, progress: float) -> dict[str, float]:
        """Update if the experience holds enough. Returns statistics when an update has ended.

        With `threaded` an update runs while the game goes on, and the next one waits for it, so
        the acting policy is at most one update behind.
        """
        experience = self.experience
        due = experience.ready > self.rollout_size
        if due or experience.size - self._absorbed >= self._next_absorption:
            self._absorb()
        stats = self._collect() if self._running and (due or self._running.done()) else {}
        if not due:
            return stats
        task = (self._state, self._scalings, experience.take(), progress, self._rng, self._stop)
        self._absorbed = experience.size
        if self._compiling:
            self._compiling.result()
        if not self._threaded:
            return self._adopt(self._ppo.update(*task))
        self._running = self._thread.submit(self._ppo.update, *task)
        return stats

    def finish(self) -> dict[str, float]:
        """Wait for an update that is under way. No other can follow."""
        self._thread.shutdown()
        return self._collect()

    def recent_values(self) -> dict[str, float]:
        """The critic's mean estimates of the latest observations, by tag."""
        end = self.experience.size
        if not end:
            return {}
        obs = tuple(column[max(end - 1024, 0) : end] for column in self.experience.table.obs)
        values = self._ppo.values(self._state, self._scalings, obs)
        return {value_tag(name): float(value.mean()) for name, value in values.items()}

    def onnx(self) -> bytes:
        return export(self._state.networks.actor, self._scalings, self._spec)

    def _absorb(self) -> None:
        new = slice(self._absorbed, self.experience.size)
        pairs = zip(self._moments, self.experience.table.obs, strict=True)
        self._set_moments(tuple(m and m.including(column[new]) for m, column in pairs))
        self._absorbed = new.stop

    def _set_moments(self, moments: tuple[Moments | None, ...]) -> None:
        self._moments, self._scalings = moments, scalings(moments)
        # Besides before each update, whenever the rows seen would double: often enough at the
        # start for the first rollout to be played with the scaling that it is learned with.
        self._next_absorption = min((float(m.steps) for m in moments if m), default=np.inf)
        self.policy.use(self._state.networks.actor, self._scalings)

    def _collect(self) -> dict[str, float]:
        running, self._running = self._running, None
        return self._adopt(running.result()) if running else {}

    def _adopt(self, update: Update) -> dict[str, float]:
        state, stats = update
        if not all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(state)):
            raise TiltyardError(
                "Learning diverged: an update gave weights that are not finite, and was dropped. "
                "Lower learning_rate, set `normalize: true`, or keep rewards nearer to [-1, 1]; "
                "then go on with --resume."
            )
        self._state = state
        self.policy.use(state.networks.actor, self._scalings)
        return stats
