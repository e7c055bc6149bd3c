"""An actor and a critic that share no weight, learning on a core each.

XLA runs a small network on one core, and the game waits meanwhile. Adam treats each weight by
itself, so the result is that of one step on the sum of their losses.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax

from tiltyard.learn.algorithms.base import Networks
from tiltyard.learn.optimization import GradientStep, Stats, TrainState

Run = Callable[[GradientStep, TrainState], tuple[TrainState, Stats]]


def is_on_the_cpu(state: TrainState) -> bool:
    return all(device.platform == "cpu" for device in jax.tree.leaves(state)[0].devices())


def run_in_parallel(
    run: Run, steps: tuple[GradientStep, GradientStep], state: TrainState
) -> tuple[TrainState, Stats]:
    """`run` the first of `steps` on the actor, and the second on the critic."""
    adam = state.adam
    actor, critic = (
        TrainState(network, adam._replace(mu=mu, nu=nu))
        for network, mu, nu in zip(state.networks, adam.mu, adam.nu, strict=True)
    )
    with ThreadPoolExecutor(1, "tiltyard-critic") as thread:
        critic_result = thread.submit(run, steps[1], critic)
        actor, actor_stats = run(steps[0], actor)
        critic, critic_stats = critic_result.result()
    adam = actor.adam._replace(
        mu=Networks(actor.adam.mu, critic.adam.mu), nu=Networks(actor.adam.nu, critic.adam.nu)
    )
    return TrainState(Networks(actor.networks, critic.networks), adam), actor_stats | critic_stats
