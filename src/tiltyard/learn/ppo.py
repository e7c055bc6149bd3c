"""Proximal policy optimisation, with the formulas of ML-Agents: tuned settings carry over."""

import threading
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from tiltyard.config.behavior import BehaviorSettings, PPOSettings, Schedule
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Floats, Ints, Observations
from tiltyard.learn.experience import Rollout, Table
from tiltyard.nets.models import Actor, Critic
from tiltyard.nets.normalizer import Scalings

_ADAM = optax.scale_by_adam()
_CALL_BYTES = 8 * 2**20  # of observations in one compiled call, which bounds the extra memory
_CALL_ROWS = 16384  # ...and of rows, which bounds how long Ctrl-C waits
_VALUE_ROWS = 1024


class Networks(NamedTuple):
    actor: Actor
    critic: Critic


class State(NamedTuple):
    networks: Networks
    adam: Any


class Minibatch(NamedTuple):
    obs: Any
    allowed: Any
    action: Any
    log_prob: Any
    advantage: Any
    returns: Mapping[str, Any]  # by reward signal


class Coefficients(NamedTuple):
    learning_rate: float
    epsilon: float
    beta: float


def scheduled(settings: PPOSettings, progress: float) -> Coefficients:
    def at(schedule: Schedule, start: float, floor: float) -> float:
        return start if schedule == "constant" else floor + (start - floor) * max(1 - progress, 0)

    return Coefficients(
        at(settings.learning_rate_schedule, settings.learning_rate, 1e-10),
        at(settings.epsilon_schedule, settings.epsilon, 0.1),
        at(settings.beta_schedule, settings.beta, 1e-5),
    )


def advantages(
    rollout: Rollout, reward: Floats, value: Floats, gamma: float, lambd: float
) -> Floats:
    """Generalised advantage estimates for `rollout.rows`. Reward and value cover all rows."""
    table, rows, place = rollout
    after = table.next[rows]
    surprise = reward[after] + gamma * np.where(table.died[after], 0, value[after]) - value[rows]
    # From the last place to the first, for all trajectories at once. Nothing is carried over a
    # trajectory's end: a terminal row stays zero, and a row at place 0 is still zero when read.
    result = np.zeros(len(value), np.float32)
    order = np.argsort(-place, kind="stable")
    for level in np.split(order, np.flatnonzero(np.diff(place[order])) + 1):
        result[rows[level]] = surprise[level] + gamma * lambd * result[after[level]]
    return result[rows]


def loss(
    networks: Networks, batch: Minibatch, scalings: Scalings, epsilon: Array, beta: Array
) -> tuple[Array, Array]:
    """The loss, and [policy loss, value loss] for the statistics."""
    actor, critic = networks
    distribution = actor(batch.obs, batch.allowed, scalings)
    ratio = jnp.exp(distribution.log_prob(batch.action) - batch.log_prob)
    advantage = batch.advantage[:, None]
    clipped = jnp.clip(ratio, 1 - epsilon, 1 + epsilon)
    policy_loss = -jnp.minimum(ratio * advantage, clipped * advantage).mean()
    values = critic(actor, batch.obs, scalings)
    errors = [((values[name] - target) ** 2).mean() for name, target in batch.returns.items()]
    value_loss = jnp.stack(errors).mean()
    total = policy_loss + 0.5 * value_loss - beta * distribution.entropy().mean()
    return total, jnp.stack([jnp.abs(policy_loss), value_loss])


@jax.jit
def _descend(
    state: State, batches: Minibatch, count: Array, scalings: Scalings, c: Coefficients
) -> tuple[State, Array]:
    """One Adam step on each of the first `count` minibatches. Any count uses one compilation."""

    def step(i: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        (networks, adam), totals = carry
        batch = jax.tree.map(lambda column: column[i], batches)
        gradient, losses = jax.grad(loss, has_aux=True)(
            networks, batch, scalings, c.epsilon, c.beta
        )
        direction, adam = _ADAM.update(gradient, adam)
        networks = jax.tree.map(lambda w, d: w - c.learning_rate * d, networks, direction)
        return State(networks, adam), totals + losses

    result: tuple[State, Array] = jax.lax.fori_loop(0, count, step, (state, jnp.zeros(2)))
    return result


@jax.jit
def _values(networks: Networks, obs: tuple[Array, ...], scalings: Scalings) -> dict[str, Array]:
    return networks.critic(networks.actor, obs, scalings)


def _gather(
    table: Table, rows: Ints, advantage: Floats, returns: Mapping[str, Floats], picks: Ints
) -> Minibatch:
    """`picks` is [minibatch, sample], and indexes `rows` and the columns that go with it."""
    of_table = partial(np.take, indices=rows[picks], axis=0)
    return Minibatch(
        obs=tuple(map(of_table, table.obs)),
        allowed=of_table(table.allowed),
        action=of_table(table.action),
        log_prob=of_table(table.log_prob),
        advantage=advantage[picks],
        returns={name: column[picks] for name, column in returns.items()},
    )


class PPO:
    """The algorithm for one behavior. It holds no weights: they pass through it as a `State`."""

    def __init__(self, spec: BehaviorSpec, settings: BehaviorSettings) -> None:
        assert isinstance(settings.hyperparameters, PPOSettings)
        self._spec, self._network = spec, settings.network_settings
        self._hyper, self._signals = settings.hyperparameters, settings.reward_signals.active
        batch_size = self._hyper.batch_size
        self.rollout_size = max(self._hyper.buffer_size, batch_size)
        row_bytes = 4 * sum(sensor.shape[0] for sensor in spec.observations)
        call_rows = max(min(_CALL_BYTES // row_bytes, _CALL_ROWS), 1)
        self._batches_per_call = max(min(call_rows, 2 * self.rollout_size) // batch_size, 1)
        self._value_rows = min(call_rows, _VALUE_ROWS)

    def initial(self, rng: np.random.Generator) -> State:
        actor = Actor(rng, self._spec, self._network)
        shared = self._hyper.shared_critic
        networks = Networks(actor, Critic(rng, self._spec, self._network, [*self._signals], shared))
        # By shape and not by running `init`, which would compile once for every layer.
        shapes = jax.eval_shape(_ADAM.init, networks)
        return State(networks, jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), shapes))

    def compile(self, state: State, scalings: Scalings, table: Table) -> None:
        """Compile all that `update` calls, by running it on no minibatches."""
        self.values(state, scalings, tuple(column[:1] for column in table.obs))
        picks = np.zeros((self._batches_per_call, self._hyper.batch_size), np.int64)
        zero = np.zeros(1, np.float32)
        batches = _gather(table, picks[0, :1], zero, dict.fromkeys(self._signals, zero), picks)
        _descend(state, batches, 0, scalings, scheduled(self._hyper, 0.0))

    def values(self, state: State, scalings: Scalings, obs: Observations) -> dict[str, Floats]:
        """The critic's estimates for any number of rows, by reward signal."""
        total, parts = len(obs[0]), []
        for start in range(0, total, self._value_rows):
            rows = np.arange(start, start + self._value_rows).clip(max=total - 1)
            parts.append(_values(state.networks, tuple(column[rows] for column in obs), scalings))
        return {name: np.concatenate([p[name] for p in parts])[:total] for name in self._signals}

    @np.errstate(over="ignore", invalid="ignore")  # the caller checks the result, and explains
    def update(
        self,
        state: State,
        scalings: Scalings,
        rollout: Rollout,
        progress: float,
        rng: np.random.Generator,
        stop: threading.Event,
    ) -> tuple[State, dict[str, float]]:
        """The state after learning from a rollout, and statistics by tag."""
        table, rows, _ = rollout
        values = self.values(state, scalings, table.obs)
        rewards = {"extrinsic": table.reward + table.group_reward}
        returns, gains, stats = {}, [], {}
        for name, signal in self._signals.items():
            reward, value = signal.strength * rewards[name], values[name]
            gains.append(advantages(rollout, reward, value, signal.gamma, self._hyper.lambd))
            returns[name] = gains[-1] + value[rows]
            stats[value_tag(name)] = float(value[rows].mean())
        advantage = np.mean(gains, axis=0)
        advantage = (advantage - advantage.mean()) / (advantage.std() + np.float32(1e-10))

        size, per_call = self._hyper.batch_size, self._batches_per_call
        whole = len(rows) - len(rows) % size
        epochs = [rng.permutation(len(rows))[:whole] for _ in range(self._hyper.num_epoch)]
        order = np.concatenate(epochs).reshape(-1, size)
        coefficients, totals, done = scheduled(self._hyper, progress), np.zeros(2), 0
        for start in range(0, len(order), per_call):
            picks = order[start : start + per_call]
            batches = _gather(table, rows, advantage, returns, np.resize(picks, (per_call, size)))
            state, losses = _descend(state, batches, len(picks), scalings, coefficients)
            totals, done = totals + np.asarray(losses), done + len(picks)
            if stop.is_set():
                break
        return state, stats | {
            "Losses/Policy Loss": totals[0] / done,
            "Losses/Value Loss": totals[1] / done,
            "Policy/Learning Rate": coefficients.learning_rate,
            "Policy/Epsilon": coefficients.epsilon,
            "Policy/Beta": coefficients.beta,
        }


def value_tag(signal: str) -> str:
    return f"Policy/{signal.capitalize()} Value Estimate"
