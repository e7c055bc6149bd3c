"""Choosing actions: one compiled call for all agents that are waiting."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Actions, Floats, Steps
from tiltyard.nets.heads import ACTION_RANGE
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scalings

_SMALLEST_BATCH = 16


class Decision(NamedTuple):
    for_game: Actions
    action: Floats  # [n, continuous + branches] as sampled, which learning needs
    log_prob: Floats  # [n, continuous + branches]
    entropy: Floats  # [n]


class Policy:
    """Acts on the CPU, where a call has the least delay, with the weights last given to `use`.

    Each argument and result of a compiled call has a fixed cost, so one array goes in
    (observations, mask, noise) and one comes out (the columns of a `Decision`).
    """

    def __init__(self, spec: BehaviorSpec, rng: np.random.Generator, deterministic: bool) -> None:
        self._actions, self._rng, self._deterministic = spec.actions, rng, deterministic
        sizes = [sensor.shape[0] for sensor in spec.observations]
        sizes += [spec.actions.choices, spec.actions.continuous, spec.actions.choices]
        *self._cuts, self._width = accumulate(sizes)
        self._weights: list[Array] = []
        self._act: Any = None

    def use(self, actor: Actor, scalings: Scalings) -> None:
        # Flattened once here, because walking the tree would cost more than the arithmetic.
        on_cpu = jax.device_put((actor, scalings), jax.devices("cpu")[0])
        self._weights, structure = jax.tree.flatten(on_cpu)
        self._act = self._act or jax.jit(partial(_act, structure, self._cuts))

    def act(self, steps: Steps) -> Decision:
        n, spec = len(steps.agent), self._actions
        packed = np.zeros((padded(n), self._width), np.float32)
        noise = self._cuts[-2]
        np.concatenate([*steps.obs, steps.allowed], axis=1, out=packed[:n, :noise])
        if spec.continuous and not self._deterministic:
            packed[:n, noise : self._cuts[-1]] = self._rng.standard_normal((n, spec.continuous))
        if spec.branches and not self._deterministic:
            packed[:n, self._cuts[-1] :] = self._rng.gumbel(size=(n, spec.choices))
        result = np.asarray(self._act(self._weights, packed))[:n]
        scaled, sampled = spec.continuous, 2 * spec.continuous + len(spec.branches)
        action = result[:, scaled:sampled]
        for_game = Actions(result[:, :scaled], action[:, scaled:].astype(np.int32))
        return Decision(for_game, action, result[:, sampled:-1], result[:, -1])


def padded(rows: int) -> int:
    """Every new shape compiles, so batches come in few sizes: 16, 32, 64, 96, 128, 192, 256..."""
    power = max(1 << (rows - 1).bit_length(), _SMALLEST_BATCH)
    return 3 * power // 4 if 64 < rows <= 3 * power // 4 else power


def _act(structure: Any, cuts: Sequence[int], weights: Sequence[Array], packed: Array) -> Array:
    actor, scalings = jax.tree.unflatten(structure, weights)
    spec = actor.head.spec
    *obs, allowed, normal, gumbel = jnp.split(packed, cuts, axis=1)
    distribution = actor(obs, allowed > 0, scalings)
    action = distribution.sample(normal, tuple(gumbel[:, start:end] for start, end in spec.spans))
    scaled = jnp.clip(action[:, : spec.continuous] / ACTION_RANGE, -1, 1)
    columns = [scaled, action, distribution.log_prob(action), distribution.entropy()[:, None]]
    return jnp.concatenate(columns, axis=1)
