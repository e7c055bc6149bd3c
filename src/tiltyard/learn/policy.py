"""Choosing actions: one compiled call for all agents that are waiting."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Actions, Floats, Steps
from tiltyard.learn.roster import Choices, grown
from tiltyard.nets.heads import for_game
from tiltyard.nets.memory import Memory
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scalings


class Decision(NamedTuple):
    for_game: Actions
    choices: Choices
    entropy: Floats  # [n]
    memory: Floats  # [n, memory size] after the decision


class Weights(NamedTuple):
    actor: Actor
    scalings: Scalings


class Policy:
    """Acts on the CPU, where a call has the least delay, with the weights last given to `use`.

    Each argument and result of a compiled call has a fixed cost, so one array goes in
    (observations, mask, memory, noise) and one comes out (the columns of a `Decision`). Only
    images travel by themselves, as they may be bytes.
    """

    def __init__(self, spec: BehaviorSpec, rng: np.random.Generator, deterministic: bool) -> None:
        self._spec, self._rng, self._deterministic = spec, rng, deterministic
        self._images = [i for i, sensor in enumerate(spec.observations) if len(sensor.shape) == 3]
        self._others = [i for i in range(len(spec.observations)) if i not in self._images]
        self._leaves: list[Array] = []
        self._act: Any = None

    def use(self, weights: Weights) -> None:
        # Flattened once here, because walking the tree would cost more than the arithmetic.
        on_cpu = jax.device_put(weights, jax.devices("cpu")[0])
        self._leaves, structure = jax.tree.flatten(on_cpu)
        self._act = self._act or _compiled(structure, self._spec)

    def act(self, steps: Steps, memory: Floats) -> Decision:
        n, spec = len(steps.agent), self._spec.actions
        rows = padded(n, smallest=1 if self._images else 16)
        given = [steps.obs[i].reshape(n, -1) for i in self._others]
        given += [steps.allowed, memory]
        normal = sum(column.shape[1] for column in given)
        gumbel = normal + spec.continuous
        packed = np.zeros((rows, gumbel + spec.choices), np.float32)
        np.concatenate(given, axis=1, out=packed[:n, :normal])
        if spec.continuous and not self._deterministic:
            packed[:n, normal:gumbel] = self._rng.standard_normal((n, spec.continuous))
        if spec.branches and not self._deterministic:
            packed[:n, gumbel:] = self._rng.gumbel(size=(n, spec.choices))
        images = [grown(steps.obs[i], rows) for i in self._images]
        result = np.asarray(self._act(self._leaves, packed, *images))[:n]
        scaled, sampled = spec.continuous, spec.continuous + spec.columns
        action, entropy = result[:, scaled:sampled], sampled + spec.columns
        return Decision(
            Actions(result[:, :scaled], action[:, scaled:].astype(np.int32)),
            Choices(action, result[:, sampled:entropy], memory),
            result[:, entropy],
            result[:, entropy + 1 :],
        )


def padded(rows: int, smallest: int = 16) -> int:
    """Every new shape compiles, so batches come in few sizes: 16, 32, 64, 96, 128, 192, 256..."""
    power = max(1 << (rows - 1).bit_length(), smallest)
    return 3 * power // 4 if 64 < rows <= 3 * power // 4 else power


@cache
def _compiled(structure: Any, spec: BehaviorSpec) -> Any:
    """One for a policy and all its opponents."""
    return jax.jit(partial(_act, structure, spec))


def _act(
    structure: Any, spec: BehaviorSpec, leaves: Sequence[Array], packed: Array, *images: Array
) -> Array:
    actor, scalings = jax.tree.unflatten(structure, leaves)
    sizes = [sensor.size for sensor in spec.observations if len(sensor.shape) < 3]
    sizes += [spec.actions.choices, actor.memory_size, spec.actions.continuous]
    *flat, allowed, memory, normal, gumbel = jnp.split(packed, list(accumulate(sizes)), axis=1)
    pictures, others = iter(images), iter(flat)
    obs = [
        next(pictures if len(sensor.shape) == 3 else others).reshape(len(packed), *sensor.shape)
        for sensor in spec.observations
    ]
    distribution, after = actor(obs, allowed > 0, scalings, Memory.starting_with(memory[None]))
    action = distribution.sample(normal, tuple(gumbel[:, a:b] for a, b in spec.actions.spans))
    scaled = for_game(action[:, : spec.actions.continuous], actor.head.squashed)
    columns = [scaled, action, distribution.log_prob(action), distribution.entropy()[:, None]]
    return jnp.concatenate([*columns, after], axis=1)
