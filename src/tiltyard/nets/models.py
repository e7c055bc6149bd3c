"""The actor, and the plain critic."""

from collections.abc import Iterable, Sequence
from typing import Self

import equinox as eqx
import numpy as np
from jax import Array

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.nets.body import Body
from tiltyard.nets.counting import Counter, count_actor
from tiltyard.nets.heads import ActionHead, Distribution
from tiltyard.nets.layers import Linear
from tiltyard.nets.memory import Memory
from tiltyard.nets.normalizer import Normalizers, Scalings, normalizers
from tiltyard.nets.normed import NormedBody

_NOISE_IN_PLAY = 0.1  # of what `auto` explores with


class Actor(eqx.Module):
    """The policy network. One that is too large is refused before any weight is made."""

    body: Body | NormedBody
    head: ActionHead

    def __init__(
        self, rng: np.random.Generator, spec: BehaviorSpec, settings: BehaviorSettings
    ) -> None:
        if not isinstance(rng, Counter):
            count_actor(lambda counter: Actor(counter, spec, settings), settings.network_settings)
        kind = NormedBody if settings.traits.normed_network else Body
        self.body = kind(rng, spec.observations, settings.network_settings)
        self.head = ActionHead(rng, self.body.width, spec.actions, settings.traits.squashed_actions)

    @property
    def memory_size(self) -> int:
        return 2 * len(self.body.lstm.from_output) if self.body.lstm else 0

    def __call__(
        self,
        obs: Sequence[Array],
        action_mask: Array,
        scalings: Scalings,
        memory: Memory | None = None,
    ) -> tuple[Distribution, Array]:
        """From [n, ...] of each sensor and an [n, choices] mask. Also gives the next memory."""
        features, after = self.body(obs, scalings, memory)
        return self.head(features, action_mask), after

    def for_play(self) -> Self:
        """`auto` keeps its continuous actions noisy to the end, but only in order to learn."""
        if not (isinstance(self.body, NormedBody) and self.head.continuous):
            return self
        calm: Self = eqx.tree_at(
            lambda actor: actor.head.continuous.log_std.bias,
            self,
            replace_fn=lambda bias: bias + np.float32(np.log(_NOISE_IN_PLAY)),
        )
        return calm


def actor_normalizers(spec: BehaviorSpec, settings: BehaviorSettings) -> Normalizers:
    wanted = settings.network_settings.normalize
    return normalizers(spec.observations, wanted, auto=settings.traits.normed_network)


class Critic(eqx.Module):
    """A head for each reward signal. Without a body of its own it reads the actor's."""

    body: Body | None
    heads: dict[str, Linear]

    def values(
        self, obs: Sequence[Array], scalings: Scalings, memory: Memory, actor_body: Body
    ) -> tuple[dict[str, Array], Array]:
        """The [n] values of each signal, and the memory after each row."""
        features, next_memory = (self.body or actor_body)(obs, scalings, memory)
        return {name: head(features)[:, 0] for name, head in self.heads.items()}, next_memory


def value_heads(
    rng: np.random.Generator, signals: Iterable[str], width: int, outputs: int = 1
) -> dict[str, Linear]:
    return {name: Linear.xavier(rng, width, outputs) for name in signals}
