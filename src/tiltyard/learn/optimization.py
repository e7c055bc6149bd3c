"""Gradient steps, many in one compiled call. Everything that learns goes through here."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from tiltyard.config.behavior import NetworkSettings
from tiltyard.config.trainers import Schedule
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Ints
from tiltyard.learn.jit import compiled

_CALL_BYTES = 8 * 2**20  # of observations in one compiled call, which bounds the extra memory
_CALL_ROWS = 16384  # in one compiled call, which bounds how long Ctrl-C waits

Stats = dict[str, float]  # by TensorBoard tag
Losses = dict[str, Array]  # the same, inside a compiled call


class NotFiniteError(ArithmeticError):
    """A gradient step gave NaN or infinity."""


class TrainState(NamedTuple):
    """Networks, and the state of the optimizer that trains them."""

    networks: Any
    adam: Any  # optax.ScaleByAdamState
    target: Any = None  # weights that no gradient moves

    @classmethod
    def create(cls, networks: Any, target: Any = None) -> Self:
        # By shape and not by running `init`, which would compile once for every layer.
        shapes = jax.eval_shape(optax.scale_by_adam().init, networks)
        return cls(networks, jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), shapes), target)

    def apply_gradients(self, gradients: Any, optimizer: optax.GradientTransformation) -> Self:
        """One step of `optax.adam` or `optax.adamw`, whose later stages have no state."""
        _, *stateless = optimizer.init(self.networks)
        updates, (adam, *_) = optimizer.update(gradients, (self.adam, *stateless), self.networks)
        return self._replace(networks=optax.apply_updates(self.networks, updates), adam=adam)

    def minimize(
        self, loss: Callable[[Any], tuple[Array, Losses]], learning_rate: Any
    ) -> tuple[Self, Losses]:
        """One Adam step on `loss(networks)`, which returns the total and the statistics."""
        gradients, losses = jax.grad(loss, has_aux=True)(self.networks)
        return self.apply_gradients(gradients, optax.adam(learning_rate)), losses


GradientStep = Callable[[TrainState, Any, Any], tuple[TrainState, Losses]]
"""Takes a state, a minibatch and constants. Make it a plain function, so that it compiles once."""


def run_minibatches(
    step: GradientStep,
    state: TrainState,
    *,
    batches: Ints,
    gather: Callable[[Ints], Any],
    constants: Any,
    per_call: int,
    stop: threading.Event,
) -> tuple[TrainState, Stats]:
    """Take a gradient step on each of `batches`, and return the mean statistics.

    `batches` is [minibatch, ...] of row numbers. `gather` turns `per_call` of them into a tree of
    arrays with that first axis, which goes into one compiled call.
    """
    device = device_of(state)

    def sent(tree: Any) -> Any:
        """A call would compile once for data from the host, and again for data on the GPU."""
        return tree if device.platform == "cpu" else jax.device_put(tree, device)

    constants = sent(constants)
    results: list[tuple[Losses, Array]] = []
    done = 0
    for padded, count in padded_pieces(batches, per_call):
        state, sums, finite = _run_compiled(step, state, sent(gather(padded)), constants, count)
        # A GPU works on this call while the next is gathered, so wait only for the one before.
        if results and not results[-1][1]:
            raise NotFiniteError
        results.append((sums, finite))
        done += count
        if stop.is_set():
            break
    totals: Counter[str] = Counter()
    for sums, finite in jax.device_get(results):
        if not finite:
            raise NotFiniteError
        totals.update({tag: float(value) for tag, value in sums.items()})
    return state, {tag: total / done for tag, total in totals.items()}


def device_of(state: TrainState) -> Any:
    (device,) = jax.tree.leaves(state.networks)[0].devices()
    return device


@partial(compiled, static_argnums=0)
def _run_compiled(
    step: GradientStep, state: TrainState, data: Any, constants: Any, count: Array
) -> tuple[TrainState, Losses, Array]:
    """Steps on the first `count` minibatches. Any count uses one compilation."""

    @jax.jit  # traced once for both uses below
    def step_on(i: Array, state: TrainState) -> tuple[TrainState, Losses]:
        return step(state, jax.tree.map(lambda column: column[i], data), constants)

    def step_and_sum(i: Array, carry: tuple[TrainState, Losses]) -> tuple[TrainState, Losses]:
        state, losses = step_on(i, carry[0])
        return state, optax.tree.add(carry[1], losses)

    if len(jax.tree.leaves(data)[0]) == 1:
        state, sums = step_on(0, state)
    else:
        zeros = dict.fromkeys(jax.eval_shape(step_on, count, state)[1], np.float32(0))
        state, sums = jax.lax.fori_loop(0, count, step_and_sum, (state, zeros))
    # A gradient that is not finite reaches the weights. One that overflows leaves only `nu` so.
    checked = jax.tree.leaves((state.networks, state.adam.nu, sums))
    return state, sums, jnp.isfinite(jnp.concatenate([leaf.ravel() for leaf in checked])).all()


def polyak_update(target: Any, online: Any, tau: Any) -> Any:
    """Move the target network by the share `tau` of its way to the online network."""
    return optax.tree.add_scale(target, tau, optax.tree.sub(online, target))


def padded_pieces(rows: Ints, size: int) -> Iterator[tuple[Ints, int]]:
    """Pieces of `rows`, and their true lengths. The last is padded, as each new shape compiles."""
    for start in range(0, len(rows), size):
        piece = rows[start : start + size]
        yield np.resize(piece, (size, *rows.shape[1:])), len(piece)


def rows_per_call(spec: BehaviorSpec) -> int:
    """How many observations one compiled call may take."""
    row_bytes = sum(sensor.row_bytes for sensor in spec.observations)
    return max(min(_CALL_BYTES // row_bytes, _CALL_ROWS), 1)


def batches_per_call(
    spec: BehaviorSpec, network: NetworkSettings, batch_size: int, most: float = math.inf
) -> int:
    """How many minibatches one compiled call may take."""
    if network.encoders or any(len(sensor.shape) == 3 for sensor in spec.observations):
        return 1  # on the CPU a convolution is ten times slower inside a loop
    return max(int(min(rows_per_call(spec) // batch_size, most)), 1)


def scheduled(schedule: Schedule, start: float, progress: float, end: float = 1e-10) -> float:
    """The value of a schedule, where `progress` goes from 0 to 1."""
    return start if schedule == "constant" else end + (start - end) * max(1 - progress, 0)


def masked_mean(values: Array, loss_mask: Array) -> Array:
    """The mean over [n] values, without the rows that only pad a sequence."""
    return jnp.where(loss_mask, values, 0).sum() / loss_mask.sum()
