"""Proximal policy optimisation, with the formulas of ML-Agents: tuned settings carry over."""

import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.trainers import OnPolicySettings, PPOSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Bools, Floats, Ints
from tiltyard.learn import optimization
from tiltyard.learn.agent_tracker import NO_ROW, stable_argsort
from tiltyard.learn.algorithms import lag_correction
from tiltyard.learn.algorithms.base import (
    NON_EPISODIC,
    Algorithm,
    Networks,
    UpdateContext,
    UpdateJob,
)
from tiltyard.learn.algorithms.parallel import run_apart, with_critic_of
from tiltyard.learn.algorithms.value_estimates import Estimates, estimate
from tiltyard.learn.buffers.rollout import Rollout, RolloutBuffer
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.footprint import check_rollout
from tiltyard.learn.jit import compiled
from tiltyard.learn.optimization import GradientStep, Losses, Stats, TrainState, masked_mean
from tiltyard.nets.body import Body
from tiltyard.nets.memory import Memory
from tiltyard.nets.models import Actor, Critic, value_heads
from tiltyard.nets.normalizer import Scalings

_CRITIC_ROWS = 1024  # in one call of the critic, at most
_DUAL_CLIP = math.log(3)
_ROLLBACK = math.log(1 / 2)
_MOST_UNFINISHED = 0.25  # of a rollout: more steps than this do not wait for their trajectories
_CUT_LENGTH = 32  # of the trajectories that are cut, on average, at least
_LEAST_ROLLOUTS = 4  # in a run that would otherwise end in its first

BySignal = Mapping[str, Any]


class Minibatch(NamedTuple):
    """n decisions. With memory they are sequences, with time as the slower axis."""

    loss_mask: Any  # False for the rows that pad a sequence
    obs: Any
    action_mask: Any
    memory: Memory
    action: Any
    log_prob: Any
    advantage: Any  # one for a row, or for each of its actions
    critic_inputs: Any  # what the critic sees, if that is more than `obs`
    critic_memory: Memory
    returns: BySignal


class Coefficients(NamedTuple):
    """The hyperparameters that follow a schedule."""

    learning_rate: float
    epsilon: float
    beta: float


def scheduled(s: OnPolicySettings, progress: float) -> Coefficients:
    return Coefficients(
        learning_rate=optimization.scheduled(s.learning_rate_schedule, s.learning_rate, progress),
        epsilon=optimization.scheduled(s.epsilon_schedule, s.epsilon, progress, end=0.1),
        beta=optimization.scheduled(s.beta_schedule, s.beta, progress, end=1e-5),
    )


def rollout_size(s: OnPolicySettings, max_steps: int) -> int:
    """`buffer_size`, unless the run would be over, or nearly, by the time that it is full."""
    fits = s.buffer_size * (1 + _MOST_UNFINISHED) < max_steps
    return max(s.buffer_size if fits else max_steps // _LEAST_ROLLOUTS, s.batch_size)


def advantages(
    rollout: Rollout, reward: Floats, value: Floats, terminated: Bools, gamma: float, lambd: float
) -> Floats:
    """Generalised advantage estimates. They and the arguments are [rows of the table]."""
    table, rows, place = rollout
    after = table.next[rows]
    td_error = reward[rows] + gamma * np.where(terminated[after], 0, value[after]) - value[rows]
    # From the last place to the first, for all trajectories at once. Nothing is carried over a
    # trajectory's end: a terminal row stays zero, and a row at place 0 is still zero when read.
    result = np.zeros(len(value), np.float32)
    order = stable_argsort(place)[::-1]
    for level in np.split(order, np.flatnonzero(np.diff(place[order])) + 1):
        result[rows[level]] = td_error[level] + gamma * lambd * result[after[level]]
    return result


def explained_variance(values: Any, returns: Any) -> float:
    """1 if the values predict the returns, and 0 or less if a constant does as well."""
    variance = returns.var()
    return float(1 - (returns - values).var() / variance) if variance else 0.0


def actor_loss(
    actor: Actor, batch: Minibatch, scalings: Scalings, c: Coefficients
) -> tuple[Array, Losses]:
    """The clipped objective and the rollback, less the entropy bonus. Each action has a ratio."""
    mean = partial(masked_mean, loss_mask=batch.loss_mask)
    distribution, _ = actor(batch.obs, batch.action_mask, scalings, batch.memory)
    log_ratio = distribution.log_prob(batch.action) - batch.log_prob
    # The dual clip of Ye et al. (2020). The usual one sets no bound on a bad choice that has become
    # likelier, and the gradient of a rare one can be hundreds of times the usual and undo a policy.
    discrete = np.arange(log_ratio.shape[1]) >= actor.head.spec.continuous
    log_ratio = jnp.where(discrete & (log_ratio > _DUAL_CLIP), _DUAL_CLIP, log_ratio)
    log_ratio = jnp.where(batch.loss_mask[:, None], log_ratio, 0)
    ratio = jnp.exp(log_ratio)
    clipped = jnp.clip(ratio, 1 - c.epsilon, 1 + c.epsilon)
    advantage = batch.advantage.reshape(len(ratio), -1)
    loss = -mean(jnp.minimum(ratio * advantage, clipped * advantage).mean(1))
    # A rollback, after Wang et al. (2019). The clip stops pushing a choice down, but momentum and
    # the other samples go on. This pulls back a choice that has lost half of its probability.
    rollback = mean(jnp.where(discrete, jnp.maximum(_ROLLBACK - log_ratio, 0), 0).mean(1))
    return loss + rollback - c.beta * mean(distribution.entropy()), {
        "Losses/Policy Loss": jnp.abs(loss),
        "Policy/Approx KL": mean((ratio - 1 - log_ratio).sum(1)),
        "Policy/Clip Fraction": mean((ratio != clipped).mean(1)),
    }


def value_error(values: BySignal, batch: Minibatch) -> Array:
    """The mean squared error, over the rows and the reward signals."""
    errors = [(values[name] - target) ** 2 for name, target in batch.returns.items()]
    return masked_mean(jnp.stack(errors).mean(0), batch.loss_mask)


def critic_loss(
    critic: Critic, batch: Minibatch, scalings: Scalings, _: Coefficients, actor_body: Any = None
) -> tuple[Array, Losses]:
    values, _memory = critic.values(batch.obs, scalings, batch.critic_memory, actor_body)
    error = value_error(values, batch)
    return 0.5 * error, {"Losses/Value Loss": error}


def loss(
    networks: Networks, batch: Minibatch, scalings: Scalings, c: Coefficients
) -> tuple[Array, Losses]:
    actor = networks.actor
    if networks.critic.body is None:  # encode once, so that the gradient passes the encoder once
        encoded = actor.body.encoder(batch.obs, scalings)
        actor = eqx.tree_at(lambda actor: actor.body.encoder, actor, lambda *_: encoded)
    policy_loss, policy_stats = actor_loss(actor, batch, scalings, c)
    value_loss, value_stats = critic_loss(networks.critic, batch, scalings, c, actor.body)
    return policy_loss + value_loss, policy_stats | value_stats


@cache
def _gradient_step(loss: Callable[..., tuple[Array, Losses]]) -> GradientStep:
    def step(state: TrainState, batch: Minibatch, constants: Any) -> tuple[TrainState, Losses]:
        scalings, c = constants
        return state.minimize(lambda networks: loss(networks, batch, scalings, c), c.learning_rate)

    return step


@compiled
def _values(networks: Networks, obs: Any, scalings: Scalings, memory: Memory) -> Any:
    values, next_memory = networks.critic.values(obs, scalings, memory, networks.actor.body)
    return {"Value": values}, next_memory


class PPO(Algorithm):
    """Collects a rollout, computes its returns, and learns from it for `num_epoch` passes."""

    buffer: RolloutBuffer
    loss = staticmethod(loss)

    def __init__(self, spec: BehaviorSpec, settings: BehaviorSettings) -> None:
        super().__init__(spec, settings)
        assert isinstance(settings.hyperparameters, OnPolicySettings)
        self._hyper = settings.hyperparameters
        self._signals = settings.reward_signals.active
        network = settings.network_settings
        self._length = network.sequence_length
        check_rollout(spec, settings)
        self._rollout_size = rollout_size(self._hyper, settings.max_steps)
        table = Table.empty(spec, min(self._rollout_size, 1024), network.memory_size)
        grouped = settings.traits.group_critic
        self.buffer = RolloutBuffer(table, settings.time_horizon, self._length, grouped)
        self.backlog = self._rollout_size // 16 // self._length
        self._critic_memory_size = network.memory_size
        self._critic_memory: dict[int, Floats] = {}  # by slot, after the last rollout
        self._has_stale_values = False
        self._rows_per_call = min(optimization.rows_per_call(spec), _CRITIC_ROWS)

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        network = self._settings.network_settings
        actor = Actor(rng, self._spec, self._settings)
        shared = isinstance(self._hyper, PPOSettings) and self._hyper.shared_critic
        body = None if shared else Body(rng, self._spec.observations, network)
        heads = value_heads(rng, self._signals, network.output_width)
        return TrainState.create(Networks(actor, Critic(body, heads)))

    def forget_rewards(self, keep: int, state: TrainState) -> None:
        self._has_stale_values = True

    def warmup_job(self) -> UpdateJob:
        table = self.buffer.table.map(lambda column: np.zeros_like(column[:2]))
        table.next[:] = 1, NO_ROW
        size = self._hyper.batch_size
        batches = np.zeros((1, self._length, size // self._length), np.int64)
        return UpdateJob(table, np.zeros(1, np.int64), batches, np.zeros((1, size), np.int64), 0)

    def next_update(self, step: int, rng: np.random.Generator) -> UpdateJob | None:
        """`num_epoch` shuffles of the rollout's sequences, each cut into whole minibatches."""
        cut = self._should_cut()
        if not cut and self.buffer.ready <= self._rollout_size:
            return None
        table, rows, _ = self.buffer.pop_rollout(cut)
        sequences = self.buffer.sequences(table, rows)
        count = sequences.shape[1]
        per_batch = self._hyper.batch_size // self._length
        whole = count - count % per_batch
        epochs = [rng.permutation(count)[:whole] for _ in range(self._hyper.num_epoch)]
        batches = sequences[:, np.concatenate(epochs).reshape(-1, per_batch)].transpose(1, 0, 2)
        signal_batches = batches[:, 0]
        if self._length > 1:
            signal_batches = rng.choice(rows, (len(batches), self._hyper.batch_size))
        stale, self._has_stale_values = self._has_stale_values, False
        return UpdateJob(table, rows, batches, signal_batches, 1, fits_values_first=stale)

    def _should_cut(self) -> bool:
        """Whether the buffer is full, and much of it is in trajectories that have not finished.

        With many agents or a long horizon those would outlast several updates, or the run. They
        are cut, and the critic values the rest, once they are long enough to show what an action
        leads to.
        """
        buffer, size = self.buffer, self._rollout_size
        if buffer.ready + buffer.size <= size:  # the usual case, which is quick to see
            return False
        lengths = buffer.unfinished_lengths()
        unfinished = int(lengths.sum())
        long_enough = len(lengths) * max(_CUT_LENGTH, 2 * self._length)
        needed = max(size, min(long_enough, self._settings.max_steps // _LEAST_ROLLOUTS))
        return unfinished > _MOST_UNFINISHED * size and buffer.ready + unfinished > needed

    def update(
        self, state: TrainState, job: UpdateJob, rewards: BySignal, context: UpdateContext
    ) -> tuple[TrainState, Stats]:
        if job.fits_values_first:  # so that wrong values do not move a trained policy
            memory = self._critic_memory
            fitted, _ = self._learn(state, job, rewards, context._replace(in_background=None))
            state, self._critic_memory = with_critic_of(state, fitted), memory
        return self._learn(state, job, rewards, context)

    def _learn(
        self, state: TrainState, job: UpdateJob, rewards: BySignal, context: UpdateContext
    ) -> tuple[TrainState, Stats]:
        table, rows = job.table, job.rows

        # Compute returns and advantages.
        estimates = self._estimate(state, table, rows, context.scalings)
        self._critic_memory = estimates.last_memory
        values = estimates.values["Value"]
        baselines = estimates.values.get("Baseline", values)
        returns = self._returns(job, rewards, values)
        advantage = np.mean([returns[name] - baselines[name] for name in returns], axis=0)
        std = advantage[rows].std() + np.float32(1e-10)
        advantage = (advantage - advantage[rows].mean()) / std
        log_prob = table.log_prob
        if context.policy_lags:
            log_prob, weights = lag_correction.reweight(
                state.networks.actor, context.scalings, table, rows, self._rows_per_call
            )
            advantage = advantage[:, None] * weights

        # Take a gradient step on each minibatch.
        def gather(batches: Ints) -> Minibatch:
            flat = batches.reshape(len(batches), -1)
            return Minibatch(
                loss_mask=flat != NO_ROW,
                obs=table.observations(flat),
                action_mask=table.action_mask.take(flat, axis=0),
                memory=Memory.starting_with(table.memory.take(batches, axis=0)),
                action=table.action.take(flat, axis=0),
                log_prob=log_prob.take(flat, axis=0),
                advantage=advantage[flat],
                critic_inputs=self._critic_inputs(table, flat),
                critic_memory=Memory.starting_with(estimates.memory.take(batches, axis=0)),
                returns={name: column[flat] for name, column in returns.items()},
            )

        coefficients = scheduled(self._hyper, context.step / self._settings.max_steps)
        size = self._hyper.batch_size
        run = partial(
            optimization.run_minibatches,
            batches=job.batches,
            gather=gather,
            constants=(context.scalings, coefficients),
            per_call=optimization.batches_per_call(
                self._spec, self._settings.network_settings, size, 2 * self._rollout_size / size
            ),
            stop=context.stop,
        )
        is_on_the_cpu = optimization.device_of(state).platform == "cpu"
        if context.in_background and self._has_separate_critic(state) and is_on_the_cpu:
            steps = _gradient_step(actor_loss), _gradient_step(critic_loss)
            state, stats = run_apart(run, steps, state, context.in_background)
        else:
            state, stats = run(_gradient_step(self.loss), state)

        stats |= _mean_estimates(estimates, rows)
        stats["Policy/Explained Variance"] = explained_variance(
            sum(column[rows] for column in values.values()),
            sum(column[rows] for column in returns.values()),
        )
        tags = "Policy/Learning Rate", "Policy/Epsilon", "Policy/Beta"
        return state, stats | dict(zip(tags, coefficients, strict=True))

    def recent_values(self, state: TrainState, scalings: Scalings) -> Stats:
        table = self.buffer.table.map(lambda column: column[: self.buffer.size])
        rows = np.flatnonzero(table.next != NO_ROW)[-_CRITIC_ROWS // 2 :]
        if not len(rows):
            return {}
        return _mean_estimates(self._estimate(state, table, rows, scalings), rows)

    def _returns(self, job: UpdateJob, rewards: BySignal, values: BySignal) -> dict[str, Floats]:
        """The λ-return of each signal: [rows of the table]."""
        table, rows, lambd = job.table, job.rows, self._hyper.lambd
        rollout = Rollout(table, rows, table.age[rows] % self._settings.time_horizon)
        returns = {}
        for name, signal in self._signals.items():
            terminated = table.terminated & (name not in NON_EPISODIC)
            gae = advantages(rollout, rewards[name], values[name], terminated, signal.gamma, lambd)
            returns[name] = values[name] + gae
        return returns

    def _has_separate_critic(self, state: TrainState) -> bool:
        critic = state.networks.critic
        return isinstance(critic, Critic) and critic.body is not None

    def _estimate(
        self, state: TrainState, table: Table, rows: Ints, scalings: Scalings
    ) -> Estimates:
        critic = partial(self._run_critic, state.networks, table, scalings)
        memory_size, per_call = self._critic_memory_size, self._rows_per_call
        return estimate(critic, table, rows, self._critic_memory, memory_size, per_call)

    def _run_critic(
        self, networks: Networks, table: Table, scalings: Scalings, rows: Ints, memory: Memory
    ) -> Any:
        return _values(networks, table.observations(rows), scalings, memory)

    def _critic_inputs(self, table: Table, rows: Ints) -> Any:
        return None


def _mean_estimates(estimates: Estimates, rows: Ints) -> Stats:
    return {
        f"Policy/{name.capitalize()} {kind} Estimate": float(column[rows].mean())
        for kind, by_signal in estimates.values.items()
        for name, column in by_signal.items()
    }
