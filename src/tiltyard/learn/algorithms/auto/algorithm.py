"""What `auto` learns from, and when."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.trainers import AutoSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Floats, Ints
from tiltyard.learn import optimization
from tiltyard.learn.agent_tracker import NO_ROW
from tiltyard.learn.algorithms.auto import defaults
from tiltyard.learn.algorithms.auto.critic import QNetwork, Scale
from tiltyard.learn.algorithms.auto.step import (
    Constants,
    Critics,
    Minibatch,
    Recipe,
    TargetState,
    gradient_step,
)
from tiltyard.learn.algorithms.base import Networks, ReplayAlgorithm, UpdateContext, UpdateJob
from tiltyard.learn.buffers.replay import ReplayBuffer
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.optimization import Stats, TrainState
from tiltyard.nets.layers import parameter
from tiltyard.nets.memory import Memory
from tiltyard.nets.models import Actor
from tiltyard.nets.normed import NormedBody

RECIPE = Recipe()
_AT_ONCE = 16  # gradient steps in one update
_FOR_SIGNALS = 2  # of those minibatches also train the reward models
_DEMO_SHARE = 0.25  # of a minibatch
_EZ_GREEDY_HALVED = 5000  # gradient steps
_NEAR_ONE = 0.9999  # arctanh has no value at 1


class Auto(ReplayAlgorithm):
    """Samples n-step transitions, from its replay buffer and from any demonstrations."""

    def __init__(self, spec: BehaviorSpec, settings: BehaviorSettings) -> None:
        hyper, network = settings.hyperparameters, settings.network_settings
        assert isinstance(hyper, AutoSettings)
        capacity = hyper.buffer_size or defaults.buffer_size(spec, network.memory_size)
        super().__init__(spec, settings, capacity)
        self._hyper = hyper
        self.saved_buffer = self.buffer
        self._demos: ReplayBuffer | None = None
        self._init_steps = hyper.buffer_init_steps or defaults.buffer_init_steps(spec)
        self._batch_size = defaults.batch_size(spec, settings)
        self._n_steps = hyper.n_steps or defaults.n_steps(spec)
        self._recurrent = bool(network.memory)
        # A minibatch is [time, columns] of rows. Without memory only the first time is learned.
        self._time = network.sequence_length + 1 if self._recurrent else self._n_steps + 1
        self._columns = self._batch_size // network.sequence_length
        self._per_call = optimization.batches_per_call(
            spec, network, 2 * self._batch_size, _AT_ONCE
        )

    @property
    def steps_per_update(self) -> float:
        given = self._hyper.steps_per_update
        return given or defaults.steps_per_update(self._spec, self.buffer.agents)

    @property
    def backlog(self) -> int:  # type: ignore[override]
        return int(_AT_ONCE * self.steps_per_update / 2)

    def ez_greedy_share(self, step: int) -> float:
        return RECIPE.ez_greedy / (1 + step / self.steps_per_update / _EZ_GREEDY_HALVED)

    def begin_lesson(self) -> None:
        self.buffer.fade_out()

    def add_demonstrations(self, demos: Table) -> None:
        """Keep demonstrations beside the agents' own steps, for good."""
        action = demos.action.copy()
        size = self._spec.actions.continuous
        action[:, :size] = np.arctanh(action[:, :size].clip(-_NEAR_ONE, _NEAR_ONE))
        memory = np.zeros((len(action), self._settings.network_settings.memory_size), np.float32)
        self._demos = ReplayBuffer.of(self._spec, demos._replace(action=action, memory=memory))

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        actor = Actor(rng, self._spec, self._settings)
        signals = len(self._signals)
        assert isinstance(actor.body, NormedBody)
        sizes = actor.body.encoded_width, self._hyper.critic_units, len(actor.body.stack.layers)
        twins = tuple(QNetwork(rng, *sizes, self._spec.actions, signals) for _ in range(2))
        networks = Networks(actor, Critics(twins, parameter(np.zeros(()))))
        return TrainState.create(networks, TargetState(twins, Scale.unknown(signals)))

    def warmup_job(self) -> UpdateJob:
        rows = np.arange(self._time * self._columns)
        table = Table.empty(self._spec, len(rows), self._settings.network_settings.memory_size)
        table.action_mask[:] = True
        return self._job(table, rows.reshape(1, self._time, -1), rows, np.random.default_rng(0))

    def next_update(self, step: int, rng: np.random.Generator) -> UpdateJob | None:
        stored = self.buffer.decisions
        if not self.update_clock:
            self.update_clock = [step + max(self._init_steps - stored, 0)]
        due = self.update_clock[0] + _AT_ONCE * self.steps_per_update
        job = self.sample_update(rng) if step >= due else None
        if job:
            self.update_clock = [due]
        return job

    def sample_update(self, rng: np.random.Generator) -> UpdateJob | None:
        length = self._settings.network_settings.sequence_length
        if self.buffer.decisions < self._init_steps:
            return None
        count = _AT_ONCE * self._columns
        demo_count = int(count * _DEMO_SHARE)
        demos = self._demos and self._demos.sample_n_step(rng, demo_count, self._time, length)
        own_count = count - demo_count if demos else count
        table = self.buffer.sample_n_step(rng, own_count, self._time, length)
        if not table:
            return None
        rows = np.arange(len(table.next)).reshape(self._time, -1)
        own = rows[table.next[rows] != NO_ROW]
        if demos:
            rows = np.hstack([rows, rows.size + np.arange(len(demos.next)).reshape(self._time, -1)])
            table = table.followed_by(demos)
        columns = rng.permutation(count).reshape(_AT_ONCE, -1)
        return self._job(table, rows[:, columns].transpose(1, 0, 2), own, rng)

    def _job(self, table: Table, batches: Ints, own: Ints, rng: np.random.Generator) -> UpdateJob:
        rows = np.flatnonzero(table.next != NO_ROW)
        signal_batches = rng.choice(own, (_FOR_SIGNALS, self._batch_size))
        return UpdateJob(table, rows, batches, signal_batches, cloning_runs=len(batches))

    def update(
        self,
        state: TrainState,
        job: UpdateJob,
        rewards: Mapping[str, Floats],
        context: UpdateContext,
    ) -> tuple[TrainState, Stats]:
        table = job.table
        step_rewards = np.stack([rewards[name] for name in self._signals], axis=1)

        def gather(batches: Ints) -> Minibatch:
            rows = batches.reshape(len(batches), -1) if self._recurrent else batches[:, 0]
            n_step_reward, discounts, next_rows = n_step_rewards(
                table, rows, step_rewards, self._gammas, self._n_steps
            )
            if self._recurrent:
                follows = table.next[np.roll(batches, 1, axis=1)] == batches
                memory = Memory(table.memory.take(batches, axis=0), load=~follows)
                index_in_batch = np.zeros(len(table.next), np.int32)
                index_in_batch[rows] = np.arange(rows.shape[1])
                next_obs: Any = index_in_batch[next_rows]
            else:
                memory = None
                next_obs = table.observations(next_rows)
            loss_mask = table.next[rows] != NO_ROW
            noise_shape = (len(rows), 2, rows.shape[1], self._spec.actions.continuous)
            return Minibatch(
                weights=(loss_mask / loss_mask.sum(1, keepdims=True)).astype(np.float32),
                obs=table.observations(rows),
                action_mask=table.action_mask.take(rows, axis=0),
                action=table.action.take(rows, axis=0),
                memory=memory,
                next_obs=next_obs,
                next_action_mask=table.action_mask.take(next_rows, axis=0),
                rewards=step_rewards.take(rows, axis=0),
                n_step_reward=n_step_reward,
                discounts=discounts * ~(table.terminated[next_rows][..., None] & self._episodic),
                noise=context.rng.standard_normal(noise_shape, np.float32),
            )

        learning_rate = self._learning_rate(context.step)
        state, stats = optimization.run_minibatches(
            gradient_step,
            state,
            batches=job.batches,
            gather=gather,
            constants=Constants(context.scalings, learning_rate, self._hyper.tau, RECIPE),
            per_call=self._per_call,
            stop=context.stop,
        )
        for name, value in zip(self._signals, np.asarray(state.target.scale.mean), strict=True):
            stats[f"Policy/{name.capitalize()} Value"] = float(value)
        return state, stats | {"Policy/Learning Rate": learning_rate}


def n_step_rewards(
    table: Table, rows: Ints, rewards: Floats, gammas: Floats, steps: int
) -> tuple[Floats, Floats, Ints]:
    """Follow each row for `steps`, or as far as its links go.

    `rewards` is [rows of the table, signals]. Returns their discounted sum on the way, the discount
    of what comes after, and the row reached.
    """
    n_step_reward = np.zeros((*rows.shape, len(gammas)), np.float32)
    discounts = np.ones_like(n_step_reward)
    for _ in range(steps):
        after = table.next[rows]
        going = after != NO_ROW
        n_step_reward += discounts * rewards.take(rows, axis=0) * going[..., None]
        discounts *= np.where(going[..., None], gammas, np.float32(1))
        rows = np.where(going, after, rows)
    return n_step_reward, discounts, rows
