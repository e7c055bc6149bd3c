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


class _Behavior:
    """What `decide` needs of a `Trainer`, for a worker, which has none."""

    step = 0

    def __init__(
        self, name: str, weights: PolicyWeights, names: Mapping[str, str], rng: np.random.Generator
    ) -> None:
        self.spec = weights.spec
        self._rng = rng
        settings = BehaviorSettings.model_validate(renamed(weights.settings.model_dump(), names))
        self._deterministic = settings.network_settings.deterministic
        with checks.blaming(name):
            self._structure = jax.tree.structure(Actor(rng, self.spec, settings))
        self.selector = ActionSelector(name, settings.network_settings.memory_size, [])
        self._share = 0.0
        self._ez_greedy = EzGreedy(self.spec.actions, rng, lambda _: self._share)
        self._policies: dict[str, Policy] = {}

    def policy(self, weights: PolicyWeights) -> Policy:
        policy = Policy(self.spec, self._rng, self._deterministic)
        policy.use(Weights(jax.tree.unflatten(self._structure, weights.leaves), weights.scalings))
        return policy

    def assign(self, key: str, role: Role, policy: Policy) -> None:
        self._policies[key] = policy
        self._share = role.ez_greedy_share
        self.selector.ez_greedy = self._ez_greedy if role.ez_greedy_share else None
        if role.learns:
            self.selector.own = policy

    def policy_for(self, key: str) -> Policy:
        return self._policies[key]


class WorkerPolicies:
    """The policy of each team. `names` has this node's names for the files in the settings."""

    def __init__(self, seed: Sequence[int], names: Mapping[str, str]) -> None:
        devices.prepare(None)
        self._seed = seed
        self._names = names
        self._behaviors: dict[str, _Behavior] = {}  # by name
        self._teams: dict[str, _Behavior] = {}  # by key
        self._policies: dict[int, Policy] = {}  # by object id

    def update(self, roles: Mapping[str, Role], objects: Mapping[int, bytes]) -> None:
        """Give each team its role, and load the weights that are new."""
        for key, role in roles.items():
            name = behavior_name(key)
            if role.object_id not in self._policies:
                weights: PolicyWeights = pickle.loads(objects[role.object_id])
                if name not in self._behaviors:  # a restart must not play the same again
                    rng = np.random.default_rng([*self._seed, role.object_id])
                    self._behaviors[name] = _Behavior(name, weights, self._names, rng)
                self._policies[role.object_id] = self._behaviors[name].policy(weights)
            self._teams[key] = self._behaviors[name]
            self._teams[key].assign(key, role, self._policies[role.object_id])
        self._policies = {role.object_id: self._policies[role.object_id] for role in roles.values()}

    def can_play(self, report: Report) -> bool:
        """Whether each team in the report has a policy that fits it."""
        teams = self._teams
        return all(key in teams and teams[key].spec == spec for key, spec in report.specs.items())

    def decide(
        self, reports: Sequence[Report]
    ) -> tuple[dict[int, dict[str, Actions]], list[Played]]:
        """The actions by game and key, and what there is to learn from."""
        return decide(reports, self._teams)

    def take_entropies(self) -> dict[str, Floats]:
        """The entropies, of shape [decisions], since the last call."""
        taken = {}
        for key, behavior in self._teams.items():
            if entropies := behavior.selector.entropies:
                taken[key] = np.concatenate(entropies)
                entropies.clear()
        return taken
