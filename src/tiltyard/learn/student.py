"""Learning from a teacher: the agent plays, and learns what the teacher would have done.

This is DAgger (Ross et al., 2011). Meanwhile the algorithm fits its values to the agent's play.
"""

from collections import deque
from collections.abc import Collection
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.core.steps import Floats, Ints
from tiltyard.learn import optimization
from tiltyard.learn.agent_tracker import NO_ROW, Records
from tiltyard.learn.algorithms.auto import defaults
from tiltyard.learn.buffers.replay import ReplayBuffer
from tiltyard.learn.learner import Learner, UpdateResult
from tiltyard.learn.optimization import Losses, Stats, TrainState, masked_mean
from tiltyard.learn.policy import Weights
from tiltyard.learn.update import SKIPPED
from tiltyard.nets.heads import ACTION_RANGE
from tiltyard.nets.memory import Memory
from tiltyard.nets.models import Actor

_LEARNING_RATE = 2e-3
_BATCH_SIZE, _AT_ONCE = 128, 16
_STEPS_PER_UPDATE = 2  # with vectors. Costly observations get fewer updates
_COMPARED_EPISODES, _LEAST_EPISODES = 100, 10
_STANDARD_ERRORS = 3  # many, as the comparison is repeated all the time
_LEAST_STD = 0.25  # so that the agent can still explore afterwards
_NEAR_ONE = 0.99  # arctanh has no value at 1


class Teacher(Protocol):
    """A model that knows the game."""

    model: bytes

    def actions(self, records: Records) -> Floats:
        """[records, continuous + branches], as the game would receive them."""


class Minibatch(NamedTuple):
    """n decisions of the agent, with the teacher's actions."""

    loss_mask: Any  # False for the rows that pad a sequence
    obs: Any
    action_mask: Any
    memory: Memory
    action: Any


def loss(actor: Actor, batch: Minibatch, scalings: Any) -> tuple[Array, Losses]:
    """The teacher's actions are samples, so the agent also learns how much they vary."""
    size = actor.head.spec.continuous
    policy, _ = actor(batch.obs, batch.action_mask, scalings, batch.memory)
    errors = -policy.log_prob(batch.action)[:, size:].sum(1)
    if size:
        taught = batch.action[:, :size]
        if actor.head.squashed:
            taught = jnp.arctanh(taught.clip(-_NEAR_ONE, _NEAR_ONE))
        else:
            taught *= ACTION_RANGE
        squares = (policy.mean - taught) ** 2
        variance = jax.lax.stop_gradient(squares) + _LEAST_STD**2
        errors += (squares + policy.log_std + variance * jnp.exp(-2 * policy.log_std) / 2).sum(1)
    total = masked_mean(errors, batch.loss_mask)
    return total, {"Losses/Teacher Loss": total}


def gradient_step(state: TrainState, batch: Minibatch, constants: Any) -> tuple[TrainState, Losses]:
    scalings, learning_rate = constants
    return state.minimize(lambda actor: loss(actor, batch, scalings), learning_rate)


def _is_higher(returns: Collection[float], earlier: Collection[float]) -> bool:
    if min(len(returns), len(earlier)) < _LEAST_EPISODES:
        return False
    new, old = np.array(returns), np.array(earlier)
    error = np.sqrt(new.var() / len(new) + old.var() / len(old))
    return bool(new.mean() - old.mean() > _STANDARD_ERRORS * error)


class StudentLearner(Learner):
    """For `steps_with_teacher` only the teacher changes the policy. Then it is a `Learner`."""

    def __init__(self, *args: Any, teacher: Teacher, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        spec, network = self._updater.spec, self.settings.network_settings
        self._teacher = teacher
        self.teacher_model = teacher.model
        self._end = self.settings.steps_with_teacher
        capacity = min(2 * self._end, defaults.buffer_size(spec, network.memory_size))
        self._examples: ReplayBuffer | None = ReplayBuffer(spec, capacity, network.memory_size)
        self._adam = TrainState.create(self.state.networks.actor).adam
        self._interval = _AT_ONCE * max(_STEPS_PER_UPDATE, defaults.steps_per_update(spec, 1))
        self._returns = deque[float](maxlen=_COMPARED_EPISODES)
        self._taught_returns: list[float] = []  # from the end of teaching, until they are overtaken
        self._learned_from = 0.0  # decisions among the examples
        self._per_call = optimization.batches_per_call(spec, network, _BATCH_SIZE, _AT_ONCE)

    @property
    def acting_weights(self) -> Weights:
        return self.weights if self.teacher_model else super().acting_weights

    def add(self, records: Records) -> None:
        super().add(records)
        self._returns.extend((records.score + records.group_score)[records.ended].tolist())
        if self._examples:
            choices = records.choices._replace(action=self._teacher.actions(records))
            self._examples.add(records._replace(choices=choices))

    def discard(self, slots: Ints) -> None:
        super().discard(slots)
        if self._examples:
            self._examples.discard(slots)

    def update(self, step: int) -> list[Stats]:
        if self._examples and step >= self._end:
            self._wait_for_update()
            self._examples = self.teacher_model = None
            self.algorithm.hold_on_to(self.state.networks.actor, step)
            self._taught_returns = list(self._returns)[-max(len(self._returns) // 2, 2) :]
            self._returns.clear()
        if _is_higher(self._returns, self._taught_returns):
            self._wait_for_update()
            self._taught_returns = []
            self.algorithm.let_go()
        finished = super().update(step)
        while self._examples and self._examples.decisions >= self._learned_from + self._interval:
            self._learned_from += self._interval
            finished.append(self._copy_teacher(self._examples, step))
        return finished

    def _copy_teacher(self, examples: ReplayBuffer, step: int) -> Stats:
        length = self.settings.network_settings.sequence_length
        columns = max(_BATCH_SIZE // length, 2)
        sample = examples.sample(self.generators.sampling, _AT_ONCE * columns, length)
        if not sample or self._stop.is_set():
            return {}
        table, rows = sample

        def gather(batches: Ints) -> Minibatch:
            flat = batches.reshape(len(batches), -1)
            return Minibatch(
                loss_mask=flat != NO_ROW,
                obs=table.observations(flat),
                action_mask=table.action_mask.take(flat, axis=0),
                memory=Memory.starting_with(table.memory.take(batches, axis=0)),
                action=table.action.take(flat, axis=0),
            )

        self._use_latest_normalizers()
        rate = optimization.scheduled("linear", _LEARNING_RATE, step / self._end)
        try:
            trained, stats = optimization.run_minibatches(
                gradient_step,
                TrainState(self.state.networks.actor, self._adam),
                batches=rows.reshape(length, _AT_ONCE, columns).transpose(1, 0, 2),
                gather=gather,
                constants=(self._scalings, rate),
                per_call=self._per_call,
                stop=self._stop,
            )
        except optimization.NotFiniteError:
            return {SKIPPED: 1}
        self._adam = trained.adam
        networks = self.state.networks._replace(actor=trained.networks)
        self.state = self.state._replace(networks=networks)
        self.policy.use(self.acting_weights)
        return stats

    def _apply(self, result: UpdateResult) -> Stats:
        state, stats = result
        if self._examples:
            networks = self.algorithm.with_policy_of(self.state.networks, state.networks)
            state = state._replace(networks=networks)
        return super()._apply((state, stats))
