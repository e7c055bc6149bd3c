"""Gradient steps, many in one compiled call. Everything that learns goes through here."""

import math
import threading
from collections import Counter
from collections.abc import Callable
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

LEARNING_RATE_FLOOR = 1e-10
_ADAM = optax.scale_by_adam()
_CALL_BYTES = 8 * 2**20  # of observations in one compiled call, which bounds the extra memory
_CALL_ROWS = 16384  # ...and of rows, which bounds how long Ctrl-C waits

Stats = dict[str, float]  # by TensorBoard tag
Losses = dict[str, Array]


class NotFiniteError(ArithmeticError):
    pass


class TrainState(NamedTuple):
    networks: Any
    adam: Any
    target: Any = None  # a network that no gradient moves

    @classmethod
    def fresh(cls, networks: Any, target: Any = None) -> Self:
        # By shape and not by running `init`, which would compile once for every layer.
        shapes = jax.eval_shape(_ADAM.init, networks)
        return cls(networks, jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), shapes), target)

    def apply_gradients(
        self, loss: Callable[[Any], tuple[Array, Losses]], learning_rate: Any
    ) -> tuple[Self, Losses]:
        """After one Adam step on a function of the networks."""
        gradient, losses = jax.grad(loss, has_aux=True)(self.networks)
        return self.moved(gradient, learning_rate), losses

    def moved(self, gradient: Any, learning_rate: Any, weight_decay: Any = None) -> Self:
        direction, adam = _ADAM.update(gradient, self.adam)
        if weight_decay is not None:
            direction = jax.tree.map(lambda d, w: d + weight_decay * w, direction, self.networks)
        networks = jax.tree.map(lambda w, d: w - learning_rate * d, self.networks, direction)
        return self._replace(networks=networks, adam=adam)


Step = Callable[
    [TrainState, Any, Any], tuple[TrainState, Losses]
]  # of a state, a minibatch and constants


class Descent(NamedTuple):
    """`step` should be a plain function, so that all who use it share its compilations."""

    step: Step
    per_call: int  # minibatches

    def run(
        self,
        state: TrainState,
        constants: Any,
        batches: Ints,
        gather: Callable[[Ints], Any],
        stop: threading.Event,
    ) -> tuple[TrainState, Stats]:
        """A step on each of `batches`, and the mean statistics.

        `gather` turns some of them into a tree of arrays with the same first axis.
        """
        totals, done = Counter[str](), 0
        while done < len(batches) and not (done and stop.is_set()):
            picks = batches[done : done + self.per_call]
            data = gather(np.resize(picks, (self.per_call, *picks.shape[1:])))
            state, sums, finite = _steps(self.step, state, data, constants, len(picks))
            if not finite:
                raise NotFiniteError
            totals.update({tag: float(value) for tag, value in sums.items()})
            done += len(picks)
        return state, {tag: total / done for tag, total in totals.items()}


@partial(compiled, static_argnums=0)
def _steps(
    step: Step, state: TrainState, data: Any, constants: Any, count: Array
) -> tuple[TrainState, Losses, Array]:
    """Steps on the first `count` minibatches. Any count uses one compilation."""

    @jax.jit  # traced once for both uses below
    def take(i: Array, state: TrainState) -> tuple[TrainState, Losses]:
        return step(state, jax.tree.map(lambda column: column[i], data), constants)

    def add(i: Array, carry: tuple[TrainState, Losses]) -> tuple[TrainState, Losses]:
        state, losses = take(i, carry[0])
        return state, jax.tree.map(jnp.add, carry[1], losses)

    if len(jax.tree.leaves(data)[0]) == 1:
        state, sums = take(0, state)
    else:
        zeros = dict.fromkeys(jax.eval_shape(take, count, state)[1], np.float32(0))
        state, sums = jax.lax.fori_loop(0, count, add, (state, zeros))
    # A gradient that is not finite reaches the weights. One that overflows leaves only `nu` so.
    checked = jax.tree.leaves((state.networks, state.adam.nu, sums))
    return state, sums, jnp.isfinite(jnp.concatenate([leaf.ravel() for leaf in checked])).all()


def rows_per_call(spec: BehaviorSpec) -> int:
    row_bytes = sum(sensor.row_bytes for sensor in spec.observations)
    return max(min(_CALL_BYTES // row_bytes, _CALL_ROWS), 1)


def batches_per_call(
    spec: BehaviorSpec, network: NetworkSettings, batch_size: int, most: float = math.inf
) -> int:
    if network.encoders or any(len(sensor.shape) == 3 for sensor in spec.observations):
        return 1  # on the CPU a convolution is ten times slower inside a loop
    return max(int(min(rows_per_call(spec) // batch_size, most)), 1)


def scheduled(schedule: Schedule, start: float, floor: float, progress: float) -> float:
    return start if schedule == "constant" else floor + (start - floor) * max(1 - progress, 0)


def masked_mean(values: Array, loss_mask: Array) -> Array:
    """The mean over [n] values, without the rows that only pad a sequence."""
    return jnp.where(loss_mask, values, 0).sum() / loss_mask.sum()
