"""Soft actor-critic as ML-Agents has it: two Q networks, and a value network with a target.

A Q network takes the continuous action as an input and has an output for each discrete choice, so
the expectation over a branch is exact. Entropy has one weight for all continuous actions and one
for each branch, and each weight is tuned to meet a target.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.trainers import SACSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Floats, Ints
from tiltyard.learn import optimization
from tiltyard.learn.agent_tracker import NO_ROW
from tiltyard.learn.algorithms.base import Networks, ReplayAlgorithm, UpdateContext, UpdateJob
from tiltyard.learn.optimization import Losses, Stats, TrainState, masked_mean, polyak_update
from tiltyard.nets.body import Body
from tiltyard.nets.encoder import Encoded
from tiltyard.nets.heads import Distribution, one_hot
from tiltyard.nets.layers import parameter
from tiltyard.nets.memory import Memory
from tiltyard.nets.models import Actor, Critic, value_heads
from tiltyard.nets.normalizer import Scalings

_FROZEN_STEPS = 6000
_DISCRETE_TARGET = 0.2  # of a branch's greatest entropy
_SMALLEST_WEIGHT = 1e-10  # for an init_entcoef of 0, which has no logarithm
_MOST_LAG, _MOST_AT_ONCE = 256, 32  # steps that the policy may be behind; updates in one call


class Critics(eqx.Module):
    """All that SAC learns besides the actor."""

    q1: Critic
    q2: Critic
    value: Critic
    log_entropy_weights: Array  # the continuous one if there are such actions, then the branches'


class Minibatch(NamedTuple):
    """n transitions. With memory they are sequences, with time as the slower axis."""

    loss_mask: Any  # False for the rows that pad a sequence
    obs: Any
    action_mask: Any
    action: Any
    memory: Memory  # the actor's. It is all that is known of the past, so the critics start with it
    next_obs: Any  # ends with the rows' outcomes. With memory it begins one step before them
    next_memory: Memory
    rewards: Any  # [n, signals], in the order of their names
    discounts: Any  # [n, signals]: gamma, or 0 after a termination
    noise: Any


class Constants(NamedTuple):
    """What is the same for all minibatches of an update."""

    scalings: Scalings
    learning_rate: float
    tau: float


def _outputs(
    critic: Critic, encoded: Encoded, memory: Memory, action: Array | None = None
) -> Array:
    """The outputs of a critic: [n, signals, outputs]."""
    assert critic.body
    features, _ = critic.body.from_encoded(encoded, memory, action)
    return jnp.stack([critic.heads[name](features) for name in sorted(critic.heads)], axis=1)


def _encode(critic: Critic, obs: Any, scalings: Scalings) -> Encoded:
    assert critic.body
    return critic.body.encoder(obs, scalings)


def sample_squashed(policy: Distribution, noise: Array) -> tuple[Array, Array]:
    """A continuous action, and [n, weights] estimates of log π: the negative entropies."""
    sample = policy.mean + jnp.exp(policy.log_std) * noise
    parts = [(jnp.exp(branch) * branch).sum(1) for branch in policy.branches]
    if sample.size:
        gaussian = -0.5 * noise**2 - policy.log_std - 0.5 * math.log(2 * math.pi)
        log_slope = 2 * (math.log(2) - sample - jax.nn.softplus(-2 * sample))  # of tanh
        parts.insert(0, (gaussian - log_slope).sum(1))
    return jnp.tanh(sample), jnp.stack(parts, axis=1)


def loss(
    networks: Networks, target: Critic, batch: Minibatch, scalings: Scalings
) -> tuple[Array, Losses]:
    """The sum of all losses. Each reaches only its own network, so one optimiser serves."""
    actor, critics = networks
    spec = actor.head.spec
    n = len(batch.loss_mask)
    branches = max(len(spec.branches), 1)
    continuous = int(spec.continuous > 0)  # the number of entropy weights before the branches'

    def mean(values: Array) -> Array:
        return masked_mean(values.reshape(n, -1).mean(1), batch.loss_mask)

    def over_branches(q: Array, action_weights: Array) -> Array:
        return (q * action_weights[:, None]).sum(2) / branches if spec.branches else q[..., 0]

    policy, _ = actor(batch.obs, batch.action_mask, scalings, batch.memory)
    new_action, log_pi = sample_squashed(policy, batch.noise)
    probs = jnp.exp(jnp.hstack([new_action[:, :0], *policy.branches]))
    weights = jnp.exp(stop_gradient(critics.log_entropy_weights))

    # Q learns the reward plus the target network's value of the next state.
    next_value = _outputs(target, _encode(target, batch.next_obs, scalings), batch.next_memory)
    backup = batch.rewards + batch.discounts * next_value[-n:, :, 0]
    taken = jnp.tanh(batch.action[:, : spec.continuous])
    chosen = one_hot(batch.action, spec)
    q_losses, q_of_policy = [], []
    for critic in (critics.q1, critics.q2):
        encoded = _encode(critic, batch.obs, scalings)
        q = _outputs(critic, encoded, batch.memory, taken)
        q_losses.append(0.5 * mean((over_branches(q, chosen) - backup) ** 2))
        frozen, encoded, q = stop_gradient((critic, encoded, q))
        q_of_policy.append(_outputs(frozen, encoded, batch.memory, new_action) if continuous else q)

    # V learns the lesser Q of what the policy would do now, plus that policy's entropy.
    action_weights = np.array([1.0] * continuous + [1 / branches] * len(spec.branches), np.float32)
    min_q = jnp.minimum(*(over_branches(q, probs) for q in q_of_policy))
    soft_value = stop_gradient(min_q - (log_pi @ (weights * action_weights))[:, None])
    value = _outputs(critics.value, _encode(critics.value, batch.obs, scalings), batch.memory)[
        ..., 0
    ]
    value_loss = 0.5 * mean((value - soft_value) ** 2)

    # The actor maximises the first Q plus entropy, and the weights seek the target entropy.
    q_of_actor = branches * over_branches(q_of_policy[0], probs).mean(1)
    policy_loss = mean(log_pi @ weights - q_of_actor)

    target_entropy: list[float] = [-spec.continuous] * continuous
    target_entropy += [_DISCRETE_TARGET * math.log(size) for size in spec.branches]
    entropy_gap = stop_gradient(log_pi + jnp.array(target_entropy))
    entropy_loss = -mean(entropy_gap @ critics.log_entropy_weights)

    losses = {
        "Losses/Policy Loss": policy_loss,
        "Losses/Value Loss": value_loss,
        "Losses/Q1 Loss": q_losses[0],
        "Losses/Q2 Loss": q_losses[1],
    }
    total = jnp.stack([*losses.values(), entropy_loss]).sum()
    if continuous:
        losses["Policy/Continuous Entropy Coeff"] = weights[0]
    if spec.branches:
        losses["Policy/Discrete Entropy Coeff"] = weights[continuous:].mean()
    for i, name in enumerate(sorted(target.heads)):
        losses[f"Policy/{name.capitalize()} Value"] = mean(value[:, i])
    return total, losses


def gradient_step(state: TrainState, batch: Minibatch, c: Constants) -> tuple[TrainState, Losses]:
    target = state.target
    state, losses = state.minimize(lambda n: loss(n, target, batch, c.scalings), c.learning_rate)
    return state._replace(target=polyak_update(target, state.networks.critic.value, c.tau)), losses


class SAC(ReplayAlgorithm):
    """Takes a gradient step for every `steps_per_update` steps, several in one update."""

    def __init__(self, spec: BehaviorSpec, settings: BehaviorSettings) -> None:
        hyper = settings.hyperparameters
        assert isinstance(hyper, SACSettings)
        super().__init__(spec, settings, hyper.buffer_size)
        self._hyper = hyper
        self.saved_buffer = self.buffer if hyper.save_replay_buffer else None
        most = min(_MOST_LAG / hyper.steps_per_update, _MOST_AT_ONCE)
        self._at_once = optimization.batches_per_call(
            spec, settings.network_settings, 2 * hyper.batch_size, most
        )
        self.backlog = int(self._at_once * hyper.steps_per_update / 2)
        self._frozen_steps = 0

    def go_on_from(self, state: TrainState) -> None:
        """Trained networks would forget what they know if they learned from a few steps alone.

        So without their buffer the agent first only plays, and then only the critics learn.
        """
        if int(state.adam.count) * self._hyper.steps_per_update > 2 * self.buffer.decisions:
            self._frozen_steps = min(_FROZEN_STEPS, self._settings.max_steps // 4)

    def with_policy_of(self, earlier: Networks, updated: Networks) -> Networks:
        """The entropy cannot follow its weights meanwhile, so those would grow without end."""
        critics = replace(updated.critic, log_entropy_weights=earlier.critic.log_entropy_weights)
        return Networks(earlier.actor, critics)

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        actions = self._spec.actions

        def critic(extra: int, outputs: int) -> Critic:
            body = Body(rng, self._spec.observations, self._settings.network_settings, extra)
            return Critic(body, value_heads(rng, self._signals, body.width, outputs))

        q1, q2 = (critic(actions.continuous, max(actions.choices, 1)) for _ in range(2))
        log_weight = math.log(max(self._hyper.init_entcoef, _SMALLEST_WEIGHT))
        weights = parameter(np.full(bool(actions.continuous) + len(actions.branches), log_weight))
        critics = Critics(q1, q2, critic(0, 1), weights)
        actor = Actor(rng, self._spec, self._settings)
        return TrainState.create(Networks(actor, critics), target=critics.value)

    def next_update(self, step: int, rng: np.random.Generator) -> UpdateJob | None:
        hyper, stored = self._hyper, self.buffer.decisions
        if not self.update_clock:  # a resumed run warms up again, unless it has brought its buffer
            init_steps = max(hyper.buffer_init_steps, self._frozen_steps // 2)
            start = step + max(init_steps - stored, -hyper.batch_size)
            self.update_clock = [start, start]
        network_clock, signal_clock = self.update_clock
        interval = self._at_once * hyper.steps_per_update
        if stored < hyper.batch_size or step - network_clock < interval:
            return None
        network_clock += interval
        signal_updates = int((network_clock - signal_clock) / hyper.reward_signal_steps_per_update)
        signal_clock += signal_updates * hyper.reward_signal_steps_per_update
        if set(self._signals) == {"extrinsic"}:
            signal_updates = 0

        length = self._settings.network_settings.sequence_length
        per_batch = hyper.batch_size // length
        count = max(self._at_once, min(signal_updates, _MOST_AT_ONCE))
        sampled = self.buffer.sample(rng, count * per_batch, length)
        if not sampled:
            return None
        self.update_clock = [network_clock, signal_clock]
        table, sequences = sampled
        rows = sequences[sequences != NO_ROW]
        batches = sequences.reshape(length, count, per_batch).transpose(1, 0, 2)[: self._at_once]
        signal_batches = np.resize(rng.permutation(rows), (signal_updates, hyper.batch_size))
        return UpdateJob(table, rows, batches, signal_batches, self._at_once, buffered=stored)

    def update(
        self,
        state: TrainState,
        job: UpdateJob,
        rewards: Mapping[str, Floats],
        context: UpdateContext,
    ) -> tuple[TrainState, Stats]:
        table = job.table

        def gather(batches: Ints) -> Minibatch:
            flat = batches.reshape(len(batches), -1)
            next_rows = table.next[batches]
            terminated = table.terminated[next_rows.reshape(flat.shape)]
            if table.memory.shape[1]:
                next_rows = np.hstack([batches[:, :1], next_rows])
            noise_shape = (*flat.shape, self._spec.actions.continuous)
            return Minibatch(
                loss_mask=flat != NO_ROW,
                obs=table.observations(flat),
                action_mask=table.action_mask.take(flat, axis=0),
                action=table.action.take(flat, axis=0),
                memory=Memory.starting_with(table.memory.take(batches, axis=0)),
                next_obs=table.observations(next_rows.reshape(len(batches), -1)),
                next_memory=Memory.starting_with(table.memory.take(next_rows, axis=0)),
                rewards=np.stack([rewards[name][flat] for name in self._signals], axis=-1),
                discounts=self._gammas * ~(terminated[..., None] & self._episodic),
                noise=context.rng.standard_normal(noise_shape, np.float32),
            )

        learning_rate = self._learning_rate(context.step)
        earlier = state.networks
        state, stats = optimization.run_minibatches(
            gradient_step,
            state,
            batches=job.batches,
            gather=gather,
            constants=Constants(context.scalings, learning_rate, self._hyper.tau),
            per_call=self._at_once,
            stop=context.stop,
        )
        if job.buffered < self._frozen_steps:
            state = state._replace(networks=self.with_policy_of(earlier, state.networks))
        return state, stats | {"Policy/Learning Rate": learning_rate}
