"""Soft actor-critic as ML-Agents has it: two Q networks, a value network, and a slow copy of that.

A Q network takes the continuous action as an input and has an output for each discrete choice, so
the expectation over a branch is exact. Entropy has one weight for all continuous actions and one
for each branch, and each weight is tuned to meet a target.
"""

import math
from collections.abc import Mapping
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
from tiltyard.learn.algorithms.base import ENDLESS, Networks, UpdateContext, UpdateJob
from tiltyard.learn.buffers.replay import ReplayBuffer
from tiltyard.learn.optimization import Descent, Losses, Stats, TrainState, masked_mean
from tiltyard.nets.body import Body
from tiltyard.nets.encoder import Encoded
from tiltyard.nets.heads import Distribution, one_hot
from tiltyard.nets.layers import parameter
from tiltyard.nets.memory import Memory
from tiltyard.nets.models import Actor, Critic, value_heads
from tiltyard.nets.normalizer import Scalings

_DISCRETE_TARGET = 0.2  # of a branch's greatest entropy
_SMALLEST_WEIGHT = 1e-10  # for an init_entcoef of 0, which has no logarithm
_MOST_LAG, _MOST_AT_ONCE = 256, 32  # steps that the policy may be behind; updates in one call


class Critics(eqx.Module):
    q1: Critic
    q2: Critic
    value: Critic
    log_entropy_weights: Array  # the continuous one if there are such actions, then the branches'


class Minibatch(NamedTuple):
    loss_mask: Any  # False for the rows that pad a sequence
    obs: Any
    action_mask: Any
    action: Any
    memory: Memory  # the actor's. It is all that is known of the past, so the critics start with it
    later_obs: Any  # ends with the rows' outcomes. With memory it begins one step before them
    later_memory: Memory
    rewards: Any  # [n, signals], in the order of their names
    discounts: Any  # [n, signals]: gamma, or 0 after a death
    noise: Any


class Constants(NamedTuple):
    scalings: Scalings
    learning_rate: float
    tau: float


def _judge(critic: Critic, encoded: Encoded, memory: Memory, action: Array | None = None) -> Array:
    """[n, signals, outputs]"""
    assert critic.body
    features, _ = critic.body.digest(encoded, memory, action)
    return jnp.stack([critic.heads[name](features) for name in sorted(critic.heads)], axis=1)


def _encode(critic: Critic, obs: Any, scalings: Scalings) -> Encoded:
    assert critic.body
    return critic.body.encoder(obs, scalings)


def explore(policy: Distribution, noise: Array) -> tuple[Array, Array]:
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
    spec, n = actor.head.spec, len(batch.loss_mask)
    branches, continuous = max(len(spec.branches), 1), bool(spec.continuous)

    def mean(values: Array) -> Array:
        return masked_mean(values.reshape(n, -1).mean(1), batch.loss_mask)

    def over_branches(q: Array, action_weights: Array) -> Array:
        return (q * action_weights[:, None]).sum(2) / branches if spec.branches else q[..., 0]

    policy, _ = actor(batch.obs, batch.action_mask, scalings, batch.memory)
    fresh, log_pi = explore(policy, batch.noise)
    probs = jnp.exp(jnp.hstack([fresh[:, :0], *policy.branches]))
    weights = jnp.exp(stop_gradient(critics.log_entropy_weights))

    # Q learns the reward plus the slow copy's value of the next state.
    later = _judge(target, _encode(target, batch.later_obs, scalings), batch.later_memory)
    backup = batch.rewards + batch.discounts * later[-n:, :, 0]
    taken, chosen = jnp.tanh(batch.action[:, : spec.continuous]), one_hot(batch.action, spec)
    q_losses, q_of_policy = [], []
    for critic in (critics.q1, critics.q2):
        encoded = _encode(critic, batch.obs, scalings)
        q = _judge(critic, encoded, batch.memory, taken)
        q_losses.append(0.5 * mean((over_branches(q, chosen) - backup) ** 2))
        frozen, encoded, q = stop_gradient((critic, encoded, q))
        q_of_policy.append(_judge(frozen, encoded, batch.memory, fresh) if continuous else q)

    # V learns the lesser Q of what the policy would do now, plus that policy's entropy.
    action_weights = np.array([1.0] * continuous + [1 / branches] * len(spec.branches), np.float32)
    lesser = jnp.minimum(*(over_branches(q, probs) for q in q_of_policy))
    soft_value = stop_gradient(lesser - (log_pi @ (weights * action_weights))[:, None])
    value = _judge(critics.value, _encode(critics.value, batch.obs, scalings), batch.memory)[..., 0]
    value_loss = 0.5 * mean((value - soft_value) ** 2)

    gain = branches * over_branches(q_of_policy[0], probs).mean(1)
    policy_loss = mean(log_pi @ weights - gain)

    wanted = [-spec.continuous] * continuous + [
        _DISCRETE_TARGET * math.log(s) for s in spec.branches
    ]
    entropy_loss = -mean(stop_gradient(log_pi + jnp.array(wanted)) @ critics.log_entropy_weights)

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


def _step(state: TrainState, batch: Minibatch, c: Constants) -> tuple[TrainState, Losses]:
    target = state.target
    state, losses = state.apply_gradients(
        lambda n: loss(n, target, batch, c.scalings), c.learning_rate
    )
    value = state.networks.critic.value
    target = jax.tree.map(lambda slow, fast: slow + c.tau * (fast - slow), target, value)
    return state._replace(target=target), losses


class SAC:
    brief = True

    def __init__(self, spec: BehaviorSpec, settings: BehaviorSettings) -> None:
        assert isinstance(settings.hyperparameters, SACSettings)
        self._spec, self._settings, self._hyper = spec, settings, settings.hyperparameters
        hyper, self._signals = self._hyper, dict(sorted(settings.reward_signals.active.items()))
        self._length = settings.network_settings.sequence_length
        self.buffer = ReplayBuffer(spec, hyper.buffer_size, settings.network_settings.memory_size)
        most = min(_MOST_LAG / hyper.steps_per_update, _MOST_AT_ONCE)
        self._at_once = optimization.batches_per_call(
            spec, settings.network_settings, 2 * hyper.batch_size, most
        )
        self.backlog = int(self._at_once * hyper.steps_per_update / 2)
        self.update_clock: list[float] = []  # for the networks, and for the reward models

    def initial(self, rng: np.random.Generator) -> TrainState:
        actions, network = self._spec.actions, self._settings.network_settings

        def critic(extra: int, outputs: int) -> Critic:
            body = Body(rng, self._spec.observations, network, extra)
            return Critic(body, value_heads(rng, self._signals, body.width, outputs))

        q1, q2 = (critic(actions.continuous, max(actions.choices, 1)) for _ in range(2))
        weight = math.log(max(self._hyper.init_entcoef, _SMALLEST_WEIGHT))
        weights = parameter(np.full(bool(actions.continuous) + len(actions.branches), weight))
        critics = Critics(q1, q2, critic(0, 1), weights)
        return TrainState.fresh(
            Networks(Actor(rng, self._spec, self._settings), critics), critics.value
        )

    def warmup_job(self) -> None:
        """The first update comes too soon."""

    def next_update(self, step: int, rng: np.random.Generator) -> UpdateJob | None:
        hyper, length, stored = self._hyper, self._length, self.buffer.decisions
        if not self.update_clock:  # a resumed run warms up again, unless it has brought its buffer
            self.update_clock = [
                step + max(hyper.buffer_init_steps - stored, -hyper.batch_size)
            ] * 2
        if (
            stored < hyper.batch_size
            or step - self.update_clock[0] < self._at_once * hyper.steps_per_update
        ):
            return None
        until = self.update_clock[0] + self._at_once * hyper.steps_per_update
        for_signals = int((until - self.update_clock[1]) / hyper.reward_signal_steps_per_update)
        per_batch, learned = hyper.batch_size // length, set(self._signals) != {"extrinsic"}
        count = max(self._at_once, min(for_signals * learned, _MOST_AT_ONCE))
        if not (sampled := self.buffer.sample(rng, count * per_batch, length)):
            return None
        self.update_clock = [
            until,
            self.update_clock[1] + for_signals * hyper.reward_signal_steps_per_update,
        ]
        table, sequences = sampled
        rows = sequences[sequences != NO_ROW]
        batches = sequences.reshape(length, count, per_batch).transpose(1, 0, 2)[: self._at_once]
        unordered = np.resize(rng.permutation(rows), (for_signals * learned, hyper.batch_size))
        return UpdateJob(table, rows, batches, unordered, cloning_runs=self._at_once)

    def update(
        self,
        state: TrainState,
        job: UpdateJob,
        rewards: Mapping[str, Floats],
        context: UpdateContext,
    ) -> tuple[TrainState, Stats]:
        table, hyper = job.table, self._hyper
        gammas = np.array([signal.gamma for signal in self._signals.values()], np.float32)
        mortal = np.array([name not in ENDLESS for name in self._signals])

        def gather(picks: Ints) -> Minibatch:
            after = table.next[picks]
            later = np.hstack([picks[:, :1], after]) if table.memory.shape[1] else after
            flat, ends = (
                picks.reshape(len(picks), -1),
                table.terminated[after.reshape(len(picks), -1)],
            )
            size = (*flat.shape, self._spec.actions.continuous)
            return Minibatch(
                loss_mask=flat != NO_ROW,
                obs=table.observations(flat),
                action_mask=table.action_mask.take(flat, axis=0),
                action=table.action.take(flat, axis=0),
                memory=Memory.starting_with(table.memory.take(picks, axis=0)),
                later_obs=table.observations(later.reshape(len(picks), -1)),
                later_memory=Memory.starting_with(table.memory.take(later, axis=0)),
                rewards=np.stack([rewards[name][flat] for name in self._signals], axis=-1),
                discounts=gammas * ~(ends[..., None] & mortal),
                noise=context.rng.standard_normal(size, np.float32),
            )

        progress, floor = context.step / self._settings.max_steps, optimization.LEARNING_RATE_FLOOR
        rate = optimization.scheduled(
            hyper.learning_rate_schedule, hyper.learning_rate, floor, progress
        )
        state, stats = Descent(_step, self._at_once).run(
            state,
            Constants(context.scalings, rate, hyper.tau),
            job.batches,
            gather,
            context.stop,
        )
        return state, stats | {"Policy/Learning Rate": rate}

    def recent_values(self, state: TrainState, scalings: Scalings) -> Stats:
        return {}
