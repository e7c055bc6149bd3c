"""An actor and a critic that share no weight, learning apart.

The game needs only the actor, so it goes on while the critic learns on another core. Adam treats
each weight by itself, so the result is that of one step on the sum of their losses.
"""

import os
from collections.abc import Callable
from functools import partial

from tiltyard.learn.algorithms.base import InBackground, Networks
from tiltyard.learn.optimization import GradientStep, Stats, TrainState

Run = Callable[[GradientStep, TrainState], tuple[TrainState, Stats]]

_HAS_SPARE_CORES = (os.cpu_count() or 1) > 2


def run_apart(
    run: Run,
    steps: tuple[GradientStep, GradientStep],
    state: TrainState,
    in_background: InBackground,
) -> tuple[TrainState, Stats]:
    """`run` the first of `steps` on the actor. The second runs on the critic, in the background."""
    actor, critic = _split(state)
    train_critic = partial(run, steps[1], critic)
    if _HAS_SPARE_CORES:
        in_background(train_critic)
    actor, stats = run(steps[0], actor)
    if not _HAS_SPARE_CORES:
        in_background(train_critic)
    return _join(actor, critic), stats


def with_critic(state: TrainState, critic: TrainState) -> TrainState:
    """Add the result of the background."""
    actor, _ = _split(state)
    return _join(actor, critic)


def with_critic_of(state: TrainState, other: TrainState) -> TrainState:
    """The actor of `state` with the critic of `other`."""
    return with_critic(state, _split(other)[1])


def _split(state: TrainState) -> list[TrainState]:
    adam = state.adam
    return [
        TrainState(network, adam._replace(mu=mu, nu=nu))
        for network, mu, nu in zip(state.networks, adam.mu, adam.nu, strict=True)
    ]


def _join(actor: TrainState, critic: TrainState) -> TrainState:
    adam = actor.adam._replace(
        mu=Networks(actor.adam.mu, critic.adam.mu), nu=Networks(actor.adam.nu, critic.adam.nu)
    )
    return TrainState(Networks(actor.networks, critic.networks), adam)
