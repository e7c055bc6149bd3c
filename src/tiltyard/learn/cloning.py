"""Behavioral cloning: the actor also learns to do what the demonstrations did."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Ints
from tiltyard.learn import optimization
from tiltyard.learn.agent_tracker import NO_ROW
from tiltyard.learn.algorithms.auto import defaults
from tiltyard.learn.algorithms.base import UpdateContext
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.optimization import Losses, Stats, TrainState, masked_mean
from tiltyard.nets.heads import ACTION_RANGE
from tiltyard.nets.memory import Memory
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scalings

_EPOCHS, _MOST_BATCHES = 3, 64


class Minibatch(NamedTuple):
    """n decisions of the demonstrations."""

    loss_mask: Any  # False for the rows that pad a sequence
    obs: Any
    memory: Memory
    action: Any  # as the game received it
    noise: Any


def loss(actor: Actor, batch: Minibatch, scalings: Scalings) -> tuple[Array, Losses]:
    """Of a sampled action, so that cloning also narrows the policy. Masks are ignored."""
    spec = actor.head.spec
    anything = np.ones((len(batch.loss_mask), spec.choices), bool)
    policy, _ = actor(batch.obs, jnp.asarray(anything), scalings, batch.memory)
    errors = jnp.zeros(len(batch.loss_mask))
    if spec.continuous:
        sample = policy.mean + jnp.exp(policy.log_std) * batch.noise
        # PPO's clip is left out, as no gradient would bring a sample back from beyond it.
        sample = jnp.tanh(sample) if actor.head.squashed else sample / ACTION_RANGE
        errors += ((sample - batch.action[:, : spec.continuous].clip(-1, 1)) ** 2).mean(1)
    if spec.branches:
        errors -= policy.log_prob(batch.action)[:, spec.continuous :].mean(1)
    total = masked_mean(errors, batch.loss_mask)
    return total, {"Losses/Pretraining Loss": total}


def gradient_step(state: TrainState, batch: Minibatch, constants: Any) -> tuple[TrainState, Losses]:
    scalings, learning_rate = constants
    return state.minimize(lambda actor: loss(actor, batch, scalings), learning_rate)


class Cloning:
    """Follows each update of the algorithm with passes over the demonstrations."""

    def __init__(self, spec: BehaviorSpec, behavior: BehaviorSettings, demos: Table) -> None:
        assert behavior.behavioral_cloning
        self._settings = behavior.behavioral_cloning
        self._spec = spec
        self._demos = demos
        hyper, network = behavior.hyperparameters, behavior.network_settings
        self._memory_size = network.memory_size
        length = network.sequence_length
        self._rate = hyper.learning_rate * self._settings.strength
        starts = np.flatnonzero((demos.age % length == 0) & (demos.next != NO_ROW))
        self._sequences = demos.sequences(starts, length)
        size = self._settings.batch_size or defaults.batch_size(spec, behavior)
        self._per_batch = min(max(size // length, 1), len(starts))
        self._batches = len(starts) // self._per_batch  # in one pass
        if limit := self._settings.samples_per_update:
            self._batches = min(self._batches, max(limit // (self._per_batch * length), 1))
        self._epochs = self._settings.num_epoch or _EPOCHS
        if behavior.traits.self_tuning:  # which updates far too often for whole passes
            self._batches = self._epochs = 1
        most = min(self._batches * self._epochs, _MOST_BATCHES)
        self._per_call = optimization.batches_per_call(
            spec, network, self._per_batch * length, most
        )

    def update(
        self, state: TrainState, runs: int, context: UpdateContext
    ) -> tuple[TrainState, Stats]:
        """`state` is the actor, with an optimiser that is the cloning's own."""
        steps, demos, rng = self._settings.steps, self._demos, context.rng
        if not runs or not self._rate or 0 < steps <= context.step:
            return state, {}
        progress = context.step / steps if steps else 0
        rate = optimization.scheduled("linear", self._rate, progress)
        count, shape = self._sequences.shape[1], (self._batches, self._per_batch)
        order = [rng.choice(count, shape, replace=False) for _ in range(runs * self._epochs)]

        def gather(chosen: Ints) -> Minibatch:
            batches = self._sequences[:, chosen].transpose(1, 0, 2)
            flat = batches.reshape(len(batches), -1)
            memory = np.zeros((*batches.shape, self._memory_size), np.float32)
            return Minibatch(
                loss_mask=flat != NO_ROW,
                obs=demos.observations(flat),
                memory=Memory.starting_with(memory),
                action=demos.action.take(flat, axis=0),
                noise=rng.standard_normal((*flat.shape, self._spec.actions.continuous), np.float32),
            )

        return optimization.run_minibatches(
            gradient_step,
            state,
            batches=np.concatenate(order),
            gather=gather,
            constants=(context.scalings, rate),
            per_call=self._per_call,
            stop=context.stop,
        )
