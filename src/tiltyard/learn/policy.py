"""Choosing actions: one forward pass for all agents that are waiting."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Actions, Floats, Steps
from tiltyard.learn.agent_tracker import Choices, grown
from tiltyard.learn.jit import compiled
from tiltyard.nets import numpy_actor
from tiltyard.nets.heads import for_game
from tiltyard.nets.memory import Memory
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scalings


class Decision(NamedTuple):
    """What a policy gives for n agents."""

    for_game: Actions
    choices: Choices
    entropy: Floats  # [n]
    memory: Floats  # [n, memory size] after the decision


class Weights(NamedTuple):
    """All that it takes to act."""

    actor: Actor
    scalings: Scalings


class Policy:
    """Acts with the weights last given to `use`: in NumPy if that is quicker, or else compiled.

    Each argument and result of a compiled call has a fixed cost, so one array goes in
    (observations, mask, memory, noise) and one comes out (the columns of a `Decision`). Only
    images travel by themselves, as they may be bytes.
    """

    def __init__(
        self, spec: BehaviorSpec, rng: np.random.Generator, deterministic: bool, device: Any = None
    ) -> None:
        self._spec = spec
        self._rng = rng
        self._deterministic = deterministic
        self._device = device or jax.devices("cpu")[0]
        self._images = [i for i, sensor in enumerate(spec.observations) if len(sensor.shape) == 3]
        self._others = [i for i in range(len(spec.observations)) if i not in self._images]
        self._act: Any = None
        self._compiled_rows: set[int] = set()
        self._numpy_rows: int | None = None  # up to so many agents, NumPy acts

    def use(self, weights: Weights) -> None:
        if self._numpy_rows is None:
            self._numpy_rows = numpy_actor.most_rows(weights.actor, self._spec)
        self.weights = weights
        self._numpy_actor = numpy_actor.NumpyActor(*weights) if self._numpy_rows else None
        self._leaves: list[Array] = []

    def act(self, steps: Steps, memory: Floats) -> Decision:
        """Decide for n agents, whose `memory` is [n, memory size]."""
        n = len(steps.agent)
        spec = self._spec.actions
        normal = self._noise(self._rng.standard_normal, n, spec.continuous)
        gumbel = self._noise(self._rng.gumbel, n, spec.choices)
        if self._numpy_actor and n <= (self._numpy_rows or 0):
            action, log_prob, entropy = self._numpy_actor(
                steps.obs, steps.action_mask, normal, gumbel
            )
            after = memory
        else:
            result = self._call(steps, memory, normal, gumbel)
            columns = spec.columns
            action, log_prob = result[:, :columns], result[:, columns : 2 * columns]
            entropy, after = result[:, 2 * columns], result[:, 2 * columns + 1 :]
        scaled = for_game(action[:, : spec.continuous], self.weights.actor.head.squashed)
        return Decision(
            Actions(scaled, action[:, spec.continuous :].astype(np.int32)),
            Choices(action, log_prob, memory),
            entropy,
            after,
        )

    def _noise(self, draw: Callable[..., Any], *size: int) -> Floats:
        if self._deterministic or not size[1]:
            return np.zeros(size, np.float32)
        noise: Floats = draw(size=size).astype(np.float32)
        return noise

    def _call(self, steps: Steps, *rest: Floats) -> Floats:
        if not self._leaves:  # flattened once, as walking the tree costs more than the arithmetic
            self._leaves, structure = jax.tree.flatten(jax.device_put(self.weights, self._device))
            self._act = self._act or _shared(structure, self._spec)
        n = len(steps.agent)
        rows = self._rows_for(n)
        given = [*(steps.obs[i].reshape(n, -1) for i in self._others), steps.action_mask, *rest]
        packed = np.zeros((rows, sum(column.shape[1] for column in given)), np.float32)
        np.concatenate(given, axis=1, out=packed[:n])
        images = [grown(steps.obs[i], rows) for i in self._images]
        return np.asarray(self._act(self._leaves, packed, *images))[:n]

    def _rows_for(self, agents: int) -> int:
        """A size that has been used, if one is near enough. The game waits for a new one."""
        near = [rows for rows in self._compiled_rows if agents <= rows <= max(4 * agents, 16)]
        rows = min(near) if near else padded(agents, smallest=1 if self._images else 16)
        self._compiled_rows.add(rows)
        return rows


def padded(rows: int, smallest: int = 16) -> int:
    """Every new shape compiles, so batches come in few sizes: 16, 32, 64, 96, 128, 192, 256..."""
    power = max(1 << (rows - 1).bit_length(), smallest)
    return 3 * power // 4 if 64 < rows <= 3 * power // 4 else power


@cache
def _shared(structure: Any, spec: BehaviorSpec) -> Any:
    """One for a policy and all its opponents."""
    return compiled(partial(_act, structure, spec))


def _act(
    structure: Any, spec: BehaviorSpec, leaves: Sequence[Array], packed: Array, *images: Array
) -> Array:
    actor, scalings = jax.tree.unflatten(structure, leaves)
    sizes = [sensor.size for sensor in spec.observations if len(sensor.shape) < 3]
    sizes += [spec.actions.choices, actor.memory_size, spec.actions.continuous]
    *flat, action_mask, memory, normal, gumbel = jnp.split(packed, list(accumulate(sizes)), axis=1)
    pictures, others = iter(images), iter(flat)
    obs = [
        next(pictures if len(sensor.shape) == 3 else others).reshape(len(packed), *sensor.shape)
        for sensor in spec.observations
    ]
    distribution, after = actor(obs, action_mask > 0, scalings, Memory.starting_with(memory[None]))
    action = distribution.sample(normal, tuple(gumbel[:, a:b] for a, b in spec.actions.spans))
    columns = [action, distribution.log_prob(action), distribution.entropy()[:, None]]
    return jnp.concatenate([*columns, after], axis=1)
