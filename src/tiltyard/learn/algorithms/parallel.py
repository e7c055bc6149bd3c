"""An actor and a critic that share no weight, learning on a core each.

XLA runs a small network on one core, and the game waits meanwhile. Adam treats each weight by
itself, so the result is that of one step on the sum of their losses.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax

from tiltyard.learn.algorithms.base import Networks
from tiltyard.learn.optimization import Stats, Step, TrainState

Run = Callable[[Step, TrainState], tuple[TrainState, Stats]]


def is_on_the_cpu(state: TrainState) -> bool:
    return all(device.platform == "cpu" for device in jax.tree.leaves(state)[0].devices())


def abreast(run: Run, steps: tuple[Step, Step], state: TrainState) -> tuple[TrainState, Stats]:
    adam = state.adam
    halves = [
        TrainState(network, adam._replace(mu=mu, nu=nu))
        for network, mu, nu in zip(state.networks, adam.mu, adam.nu, strict=True)
    ]
    with ThreadPoolExecutor(1, "tiltyard-critic") as thread:
        other = thread.submit(run, steps[1], halves[1])
        (actor, stats), (critic, more) = run(steps[0], halves[0]), other.result()
    mu, nu = Networks(actor.adam.mu, critic.adam.mu), Networks(actor.adam.nu, critic.adam.nu)
    networks = Networks(actor.networks, critic.networks)
    return TrainState(networks, actor.adam._replace(mu=mu, nu=nu)), stats | more
