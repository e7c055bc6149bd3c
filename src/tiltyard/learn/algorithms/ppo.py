"""Proximal policy optimisation, with the formulas of ML-Agents: tuned settings carry over."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.trainers import OnPolicySettings, PPOSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Bools, Floats, Ints
from tiltyard.learn import optimization
from tiltyard.learn.agent_tracker import NO_ROW, ordered
from tiltyard.learn.algorithms import lag_correction
from tiltyard.learn.algorithms.base import ENDLESS, Networks, UpdateContext, UpdateJob
from tiltyard.learn.algorithms.parallel import abreast, is_on_the_cpu
from tiltyard.learn.algorithms.value_estimates import Estimates, estimate
from tiltyard.learn.buffers.rollout import Rollout, RolloutBuffer
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.footprint import check_rollout
from tiltyard.learn.jit import compiled
from tiltyard.learn.optimization import Descent, Losses, Stats, Step, TrainState, masked_mean
from tiltyard.nets.body import Body
from tiltyard.nets.memory import Memory
from tiltyard.nets.models import Actor, Critic, value_heads
from tiltyard.nets.normalizer import Scalings

_JUDGED_ROWS = 1024  # in one call of the critic
_MOST_CHANGE = math.log(3)
_MOST_UNFINISHED = 0.25  # of a rollout: more steps than this do not wait for their trajectories
_CUT_LENGTH = 32  # of the trajectories that are cut, on average, at least
_LEAST_ROLLOUTS = 4  # in a run that would otherwise end in its first

BySignal = Mapping[str, Any]


class Minibatch(NamedTuple):
    loss_mask: Any  # False for the rows that pad a sequence
    obs: Any
    action_mask: Any
    memory: Memory
    action: Any
    log_prob: Any
    advantage: Any  # one for a row, or for each of its actions
    view: Any  # what the critic sees, if that is more than `obs`
    critic_memory: Memory
    returns: BySignal


class Coefficients(NamedTuple):
    learning_rate: float
    epsilon: float
    beta: float


def scheduled(s: OnPolicySettings, progress: float) -> Coefficients:
    floor = optimization.LEARNING_RATE_FLOOR
    return Coefficients(
        optimization.scheduled(s.learning_rate_schedule, s.learning_rate, floor, progress),
        optimization.scheduled(s.epsilon_schedule, s.epsilon, 0.1, progress),
        optimization.scheduled(s.beta_schedule, s.beta, 1e-5, progress),
    )


def rollout_size(s: OnPolicySettings, max_steps: int) -> int:
    """`buffer_size`, unless the run would be over, or nearly, by the time that it is full."""
    fits = s.buffer_size * (1 + _MOST_UNFINISHED) < max_steps
    return max(s.buffer_size if fits else max_steps // _LEAST_ROLLOUTS, s.batch_size)


def advantages(
    rollout: Rollout, reward: Floats, value: Floats, terminated: Bools, gamma: float, lambd: float
) -> Floats:
    """Generalised advantage estimates. They and the arguments cover all rows of the table."""
    table, rows, place = rollout
    after = table.next[rows]
    td_error = reward[rows] + gamma * np.where(terminated[after], 0, value[after]) - value[rows]
    # From the last place to the first, for all trajectories at once. Nothing is carried over a
    # trajectory's end: a terminal row stays zero, and a row at place 0 is still zero when read.
    result = np.zeros(len(value), np.float32)
    order = ordered(place)[::-1]
    for level in np.split(order, np.flatnonzero(np.diff(place[order])) + 1):
        result[rows[level]] = td_error[level] + gamma * lambd * result[after[level]]
    return result


def actor_loss(
    actor: Actor, batch: Minibatch, scalings: Scalings, c: Coefficients
) -> tuple[Array, Losses]:
    distribution, _ = actor(batch.obs, batch.action_mask, scalings, batch.memory)
    change = distribution.log_prob(batch.action) - batch.log_prob
    # The dual clip of Ye et al. (2020). The usual one sets no bound on a bad choice that has become
    # likelier, and the gradient of a rare one can be hundreds of times the usual and undo a policy.
    discrete = np.arange(change.shape[1]) >= actor.head.spec.continuous
    change = jnp.where(discrete & (change > _MOST_CHANGE), _MOST_CHANGE, change)
    ratio = jnp.exp(jnp.where(batch.loss_mask[:, None], change, 0))
    advantage = batch.advantage.reshape(len(ratio), -1)
    clipped = jnp.clip(ratio, 1 - c.epsilon, 1 + c.epsilon)
    loss = -masked_mean(
        jnp.minimum(ratio * advantage, clipped * advantage).mean(1), batch.loss_mask
    )
    entropy = masked_mean(distribution.entropy(), batch.loss_mask)
    return loss - c.beta * entropy, {"Losses/Policy Loss": jnp.abs(loss)}


def squared_error(values: BySignal, batch: Minibatch) -> Array:
    errors = [(values[name] - target) ** 2 for name, target in batch.returns.items()]
    return masked_mean(jnp.stack(errors).mean(0), batch.loss_mask)


def _values(
    networks: Networks, obs: Any, scalings: Scalings, memory: Memory
) -> tuple[dict[str, BySignal], Array]:
    actor, critic = networks
    features, after = (critic.body or actor.body)(obs, scalings, memory)
    return {"Value": {name: head(features)[:, 0] for name, head in critic.heads.items()}}, after


_judge = compiled(_values)


def loss(
    networks: Networks, batch: Minibatch, scalings: Scalings, c: Coefficients
) -> tuple[Array, Losses]:
    policy_loss, losses = actor_loss(networks.actor, batch, scalings, c)
    actor, critic = networks
    critic_loss, more = _critic_loss(critic.body or actor.body, critic, batch, scalings)
    return policy_loss + critic_loss, losses | more


def _critic_loss(
    body: Any, critic: Critic, batch: Minibatch, scalings: Scalings
) -> tuple[Array, Losses]:
    features, _ = body(batch.obs, scalings, batch.critic_memory)
    error = squared_error(
        {name: head(features)[:, 0] for name, head in critic.heads.items()}, batch
    )
    return 0.5 * error, {"Losses/Value Loss": error}


def _step(state: TrainState, batch: Minibatch, given: tuple[Scalings, Coefficients]) -> Any:
    return state.apply_gradients(
        lambda networks: loss(networks, batch, *given), given[1].learning_rate
    )


def _actor_step(state: TrainState, batch: Minibatch, given: tuple[Scalings, Coefficients]) -> Any:
    return state.apply_gradients(
        lambda actor: actor_loss(actor, batch, *given), given[1].learning_rate
    )


def _critic_step(state: TrainState, batch: Minibatch, given: tuple[Scalings, Coefficients]) -> Any:
    def of(critic: Critic) -> tuple[Array, Losses]:
        assert critic.body
        return _critic_loss(critic.body, critic, batch, given[0])

    return state.apply_gradients(of, given[1].learning_rate)


class PPO:
    brief = grouped = False
    step = staticmethod(_step)

    def __init__(self, spec: BehaviorSpec, settings: BehaviorSettings) -> None:
        assert isinstance(settings.hyperparameters, OnPolicySettings)
        self._spec, self._settings, self._hyper = spec, settings, settings.hyperparameters
        self._signals, network = settings.reward_signals.active, settings.network_settings
        self._length, self._critic_memory = network.sequence_length, network.memory_size
        check_rollout(spec, settings)
        self._rollout_size = rollout_size(self._hyper, settings.max_steps)
        table = Table.empty(spec, min(self._rollout_size, 1024), network.memory_size)
        self.buffer = RolloutBuffer(table, settings.time_horizon, self._length, self.grouped)
        self.backlog = self._rollout_size // 16 // self._length
        self._carried: dict[int, Floats] = {}
        self._chunk = min(optimization.rows_per_call(spec), _JUDGED_ROWS)
        self.lagging = False  # its steps are played elsewhere, with older weights
        self.update_clock: list[float] = []

    def initial(self, rng: np.random.Generator) -> TrainState:
        actor, network = Actor(rng, self._spec, self._settings), self._settings.network_settings
        shared = isinstance(self._hyper, PPOSettings) and self._hyper.shared_critic
        body = None if shared else Body(rng, self._spec.observations, network)
        heads = value_heads(rng, self._signals, network.output_width)
        return TrainState.fresh(Networks(actor, Critic(body, heads)))

    def warmup_job(self) -> UpdateJob:
        table = self.buffer.table.map(lambda column: np.zeros_like(column[:2]))
        table.next[:], size = (1, NO_ROW), self._hyper.batch_size
        batches = np.zeros((1, self._length, size // self._length), np.int64)
        return UpdateJob(table, np.zeros(1, np.int64), batches, np.zeros((1, size), np.int64), 0)

    def next_update(self, step: int, rng: np.random.Generator) -> UpdateJob | None:
        """`num_epoch` shuffles of the rollout's sequences, each cut into whole minibatches."""
        cut = self._should_cut()
        if not cut and self.buffer.ready <= self._rollout_size:
            return None
        table, rows, _ = self.buffer.pop_rollout(cut)
        length, size = self._length, self._hyper.batch_size
        sequences = self.buffer.sequences(table, rows)
        count, per_batch = sequences.shape[1], size // length
        whole = count - count % per_batch
        order = np.concatenate(
            [rng.permutation(count)[:whole] for _ in range(self._hyper.num_epoch)]
        )
        batches = sequences[:, order.reshape(-1, per_batch)].transpose(1, 0, 2)
        unordered = rng.choice(rows, (len(batches), size)) if length > 1 else batches[:, 0]
        return UpdateJob(table, rows, batches, unordered, cloning_runs=1)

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
        self,
        state: TrainState,
        job: UpdateJob,
        rewards: Mapping[str, Floats],
        context: UpdateContext,
    ) -> tuple[TrainState, Stats]:
        table, rows, batches, *_ = job
        rollout = Rollout(table, rows, table.age[rows] % self._settings.time_horizon)
        judged, memory, self._carried = self._estimate(state, table, rows, context.scalings)
        values, baselines = judged["Value"], judged.get("Baseline", judged["Value"])
        returns = {}
        for name, signal in self._signals.items():
            terminated, value = table.terminated & (name not in ENDLESS), values[name]
            gains = advantages(
                rollout, rewards[name], value, terminated, signal.gamma, self._hyper.lambd
            )
            returns[name] = value + gains
        advantage = np.mean([returns[name] - baselines[name] for name in returns], axis=0)
        advantage = (advantage - advantage[rows].mean()) / (
            advantage[rows].std() + np.float32(1e-10)
        )
        log_prob = table.log_prob
        if self.lagging:
            actor = state.networks.actor
            log_prob, weights = lag_correction.caught_up(
                actor, context.scalings, table, rows, self._chunk
            )
            advantage = advantage[:, None] * weights

        def gather(picks: Ints) -> Minibatch:
            flat = picks.reshape(len(picks), -1)
            return Minibatch(
                loss_mask=flat != NO_ROW,
                obs=table.observations(flat),
                action_mask=table.action_mask.take(flat, axis=0),
                memory=Memory.starting_with(table.memory.take(picks, axis=0)),
                action=table.action.take(flat, axis=0),
                log_prob=log_prob.take(flat, axis=0),
                advantage=advantage[flat],
                view=self._view(table, flat),
                critic_memory=Memory.starting_with(memory.take(picks, axis=0)),
                returns={name: column[flat] for name, column in returns.items()},
            )

        c = scheduled(self._hyper, context.step / self._settings.max_steps)
        size, network = self._hyper.batch_size, self._settings.network_settings
        per_call = optimization.batches_per_call(
            self._spec, network, size, 2 * self._rollout_size / size
        )

        def run(step: Step, start: TrainState) -> tuple[TrainState, Stats]:
            given = context.scalings, c
            return Descent(step, per_call).run(start, given, batches, gather, context.stop)

        # With `threaded` the other core is the game's.
        alone = self.grouped or self._settings.threaded or not state.networks.critic.body
        if alone or not is_on_the_cpu(state):
            state, stats = run(self.step, state)
        else:
            state, stats = abreast(run, (_actor_step, _critic_step), state)
        tags = ("Policy/Learning Rate", "Policy/Epsilon", "Policy/Beta")
        return state, stats | _means(judged, rows) | dict(zip(tags, c, strict=True))

    def recent_values(self, state: TrainState, scalings: Scalings) -> Stats:
        table = self.buffer.table.map(lambda column: column[: self.buffer.size])
        rows = np.flatnonzero(table.next != NO_ROW)[-_JUDGED_ROWS // 2 :]
        return (
            _means(self._estimate(state, table, rows, scalings).values, rows) if len(rows) else {}
        )

    def _estimate(
        self, state: TrainState, table: Table, rows: Ints, scalings: Scalings
    ) -> Estimates:
        def judge(picks: Ints, memory: Memory) -> Any:
            return self._judge(state.networks, table, picks, scalings, memory)

        return estimate(judge, table, rows, self._carried, self._critic_memory, self._chunk)

    def _judge(
        self, networks: Networks, table: Table, rows: Ints, scalings: Scalings, memory: Memory
    ) -> Any:
        return _judge(networks, table.observations(rows), scalings, memory)

    def _view(self, table: Table, rows: Ints) -> Any:
        return None


def _means(judged: Mapping[str, BySignal], rows: Ints) -> Stats:
    return {
        f"Policy/{name.capitalize()} {kind} Estimate": float(column[rows].mean())
        for kind, by_signal in judged.items()
        for name, column in by_signal.items()
    }
