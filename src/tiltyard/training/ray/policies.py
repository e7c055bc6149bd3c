"""A worker's copies of the policies."""

import pickle
from collections.abc import Mapping, Sequence

import jax
import numpy as np

from tiltyard.cluster.file_bundle import renamed
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import behavior_name
from tiltyard.core.steps import Actions, Floats, Report
from tiltyard.learn.exploration import EzGreedy
from tiltyard.learn.policy import Policy, Weights
from tiltyard.nets.models import Actor
from tiltyard.training import checks, devices
from tiltyard.training.acting import ActionSelector, Played, decide
from tiltyard.training.ray.messages import PolicyWeights, Role


class _StandIn:
    """For one behavior's trainer."""

    step = 0

    def __init__(
        self,
        name: str,
        object_id: PolicyWeights,
        names: Mapping[str, str],
        rng: np.random.Generator,
    ) -> None:
        self.spec, self._rng = object_id.spec, rng
        settings = BehaviorSettings.model_validate(renamed(object_id.settings.model_dump(), names))
        self._deterministic = settings.network_settings.deterministic
        with checks.blaming(name):
            self._structure = jax.tree.structure(Actor(rng, self.spec, settings))
        self.selector = ActionSelector(name, settings.network_settings.memory_size, [])
        self._share = 0.0
        self._ez_greedy = EzGreedy(self.spec.actions, rng, lambda _: self._share)
        self._policies: dict[str, Policy] = {}

    def policy(self, object_id: PolicyWeights) -> Policy:
        policy = Policy(self.spec, self._rng, self._deterministic)
        policy.use(
            Weights(jax.tree.unflatten(self._structure, object_id.leaves), object_id.scalings)
        )
        return policy

    def assign(self, key: str, role: Role, policy: Policy) -> None:
        self._policies[key], self._share = policy, role.ez_greedy_share
        self.selector.ez_greedy = self._ez_greedy if role.ez_greedy_share else None
        if role.learns:
            self.selector.own = policy

    def policy_for(self, key: str) -> Policy:
        return self._policies[key]


class Cast:
    def __init__(self, entropy: Sequence[int], names: Mapping[str, str]) -> None:
        devices.prepare(None)
        self._entropy, self._names = entropy, names
        self._behaviors: dict[str, _StandIn] = {}  # by name
        self._teams: dict[str, _StandIn] = {}  # by key
        self._policies: dict[int, Policy] = {}  # by parcel

    def take_up(self, roles: Mapping[str, Role], objects: Mapping[int, bytes]) -> None:
        for key, role in roles.items():
            name = behavior_name(key)
            if role.object_id not in self._policies:
                object_id: PolicyWeights = pickle.loads(objects[role.object_id])
                if name not in self._behaviors:  # a restart must not play the same again
                    rng = np.random.default_rng([*self._entropy, role.object_id])
                    self._behaviors[name] = _StandIn(name, object_id, self._names, rng)
                self._policies[role.object_id] = self._behaviors[name].policy(object_id)
            self._teams[key] = self._behaviors[name]
            self._teams[key].assign(key, role, self._policies[role.object_id])
        self._policies = {role.object_id: self._policies[role.object_id] for role in roles.values()}

    def can_play(self, report: Report) -> bool:
        teams = self._teams
        return all(key in teams and teams[key].spec == spec for key, spec in report.specs.items())

    def decide(
        self, reports: Sequence[Report]
    ) -> tuple[dict[int, dict[str, Actions]], list[Played]]:
        return decide(reports, self._teams)

    def take_entropies(self) -> dict[str, Floats]:
        taken = {}
        for key, behavior in self._teams.items():
            if entropies := behavior.selector.entropies:
                taken[key] = np.concatenate(entropies)
                entropies.clear()
        return taken
