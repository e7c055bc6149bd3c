"""The actor and the critic."""

from collections.abc import Sequence

import equinox as eqx
import numpy as np
from jax import Array

from tiltyard.config.behavior import NetworkSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.nets.body import Body
from tiltyard.nets.heads import ActionHead, Distribution
from tiltyard.nets.layers import Linear
from tiltyard.nets.normalizer import Scalings


class Actor(eqx.Module):
    body: Body
    head: ActionHead

    def __init__(
        self, rng: np.random.Generator, spec: BehaviorSpec, settings: NetworkSettings
    ) -> None:
        self.body = Body(rng, spec.observations, settings)
        self.head = ActionHead(rng, self.body.width, spec.actions)

    def __call__(self, obs: Sequence[Array], allowed: Array, scalings: Scalings) -> Distribution:
        return self.head(self.body(obs, scalings), allowed)


class Critic(eqx.Module):
    """One value for each reward signal. Without a body of its own it reads the actor's."""

    body: Body | None
    heads: dict[str, Linear]

    def __init__(
        self,
        rng: np.random.Generator,
        spec: BehaviorSpec,
        settings: NetworkSettings,
        signals: Sequence[str],
        shared: bool,
    ) -> None:
        self.body = None if shared else Body(rng, spec.observations, settings)
        self.heads = {name: Linear.xavier(rng, settings.hidden_units, 1) for name in signals}

    def __call__(self, actor: Actor, obs: Sequence[Array], scalings: Scalings) -> dict[str, Array]:
        features = (self.body or actor.body)(obs, scalings)
        return {name: head(features)[:, 0] for name, head in self.heads.items()}
