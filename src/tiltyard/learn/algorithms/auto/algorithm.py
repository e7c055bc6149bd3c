"""What `auto` learns from, and when."""

from collections.abc import Mapping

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
    step,
)
from tiltyard.learn.algorithms.base import ENDLESS, Networks, UpdateContext, UpdateJob
from tiltyard.learn.buffers.replay import ReplayBuffer
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.optimization import Descent, Stats, TrainState
from tiltyard.nets.layers import parameter
from tiltyard.nets.memory import Memory
from tiltyard.nets.models import Actor
from tiltyard.nets.normalizer import Scalings
from tiltyard.nets.normed import NormedBody

RECIPE = Recipe()
_AT_ONCE = 16  # updates in one piece of work
_FOR_SIGNALS = 2  # of those minibatches also train the reward models
_DEMO_SHARE = 0.25  # of a minibatch
_DETOURS_HALVED = 5000  # updates
_NEAR_ONE = 0.9999  # arctanh has no value at 1


class Auto:
    brief = True

    def __init__(self, spec: BehaviorSpec, settings: BehaviorSettings) -> None:
        assert isinstance(settings.hyperparameters, AutoSettings)
        self._spec, self._settings, self._hyper = spec, settings, settings.hyperparameters
        hyper, network = self._hyper, settings.network_settings
        self._signals = dict(sorted(settings.reward_signals.active.items()))
        capacity = hyper.buffer_size or defaults.buffer_size(spec, network.memory_size)
        self.buffer = ReplayBuffer(spec, capacity, network.memory_size)
        self._demos: ReplayBuffer | None = None
        self._warm_up = hyper.buffer_init_steps or defaults.buffer_init_steps(spec)
        self._batch_size = batch_size = defaults.batch_size(spec, settings)
        self._n_steps = hyper.n_steps or defaults.n_steps(spec)
        self._remembers = bool(network.memory)
        # A minibatch is [time, columns] of rows. Without memory only the first time is learned.
        self._time = network.sequence_length + 1 if self._remembers else self._n_steps + 1
        self._columns = batch_size // network.sequence_length
        self._descent = Descent(
            step, optimization.batches_per_call(spec, network, 2 * batch_size, _AT_ONCE)
        )
        self.update_clock: list[float] = []

    @property
    def steps_per_update(self) -> float:
        given = self._hyper.steps_per_update
        return given or defaults.steps_per_update(self._spec, self.buffer.agents)

    @property
    def backlog(self) -> int:
        return int(_AT_ONCE * self.steps_per_update / 2)

    def ez_greedy_share(self, step: int) -> float:
        return RECIPE.ez_greedy / (1 + step / self.steps_per_update / _DETOURS_HALVED)

    def show(self, demos: Table) -> None:
        """Keep demonstrations beside the agents' own steps, for good."""
        action, size = demos.action.copy(), self._spec.actions.continuous
        action[:, :size] = np.arctanh(action[:, :size].clip(-_NEAR_ONE, _NEAR_ONE))
        memory = np.zeros((len(action), self._settings.network_settings.memory_size), np.float32)
        self._demos = ReplayBuffer.of(self._spec, demos._replace(action=action, memory=memory))

    def initial(self, rng: np.random.Generator) -> TrainState:
        actor, signals = Actor(rng, self._spec, self._settings), len(self._signals)
        assert isinstance(actor.body, NormedBody)
        sizes = actor.body.sensed_width, self._hyper.critic_units, len(actor.body.stack.layers)
        twins = tuple(QNetwork(rng, *sizes, self._spec.actions, signals) for _ in range(2))
        networks = Networks(actor, Critics(twins, parameter(np.zeros(()))))
        return TrainState.fresh(networks, TargetState(twins, Scale.unknown(signals)))

    def warmup_job(self) -> UpdateJob:
        rows = np.arange(self._time * self._columns)
        table = Table.empty(self._spec, len(rows), self._settings.network_settings.memory_size)
        table.action_mask[:] = True
        return self._job(table, rows.reshape(1, self._time, -1), rows, np.random.default_rng(0))

    def next_update(self, step: int, rng: np.random.Generator) -> UpdateJob | None:
        stored = self.buffer.decisions
        if not self.update_clock:
            self.update_clock = [step + max(self._warm_up - stored, 0)]
        due = self.update_clock[0] + _AT_ONCE * self.steps_per_update
        if step < due or not (job := self.draw(rng)):
            return None
        self.update_clock = [due]
        return job

    def draw(self, rng: np.random.Generator) -> UpdateJob | None:
        """A piece of work, whether or not one is due."""
        length = self._settings.network_settings.sequence_length
        if self.buffer.decisions < self._warm_up:
            return None
        count = _AT_ONCE * self._columns
        shown = int(count * _DEMO_SHARE)
        demos = self._demos and self._demos.sample_n_step(rng, shown, self._time, length)
        table = self.buffer.sample_n_step(rng, count - shown * bool(demos), self._time, length)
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
        for_signals = rng.choice(own, (_FOR_SIGNALS, self._batch_size))
        return UpdateJob(
            table, np.flatnonzero(table.next != NO_ROW), batches, for_signals, len(batches)
        )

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
        step_rewards = np.stack([rewards[name] for name in self._signals], axis=1)

        def gather(picks: Ints) -> Minibatch:
            rows = picks.reshape(len(picks), -1) if self._remembers else picks[:, 0]
            n_step_reward, discounts, later = n_step_rewards(
                table, rows, step_rewards, gammas, self._n_steps
            )
            loss_mask, memory = table.next[rows] != NO_ROW, None
            if self._remembers:
                follows = table.next[np.roll(picks, 1, axis=1)] == picks
                memory = Memory(table.memory.take(picks, axis=0), ~follows)
                place = np.zeros(len(table.next), np.int32)
                place[rows] = np.arange(rows.shape[1])
            size = (len(rows), 2, rows.shape[1], self._spec.actions.continuous)
            return Minibatch(
                weights=(loss_mask / loss_mask.sum(1, keepdims=True)).astype(np.float32),
                obs=table.observations(rows),
                action_mask=table.action_mask.take(rows, axis=0),
                action=table.action.take(rows, axis=0),
                memory=memory,
                later=place[later] if self._remembers else table.observations(later),
                next_action_mask=table.action_mask.take(later, axis=0),
                rewards=step_rewards.take(rows, axis=0),
                n_step_reward=n_step_reward,
                discounts=discounts * ~(table.terminated[later][..., None] & mortal),
                noise=context.rng.standard_normal(size, np.float32),
            )

        progress, floor = context.step / self._settings.max_steps, optimization.LEARNING_RATE_FLOOR
        rate = optimization.scheduled(
            hyper.learning_rate_schedule, hyper.learning_rate, floor, progress
        )
        constants = Constants(context.scalings, rate, hyper.tau, RECIPE)
        state, stats = self._descent.run(state, constants, job.batches, gather, context.stop)
        for name, value in zip(self._signals, np.asarray(state.target.scale.mean), strict=True):
            stats[f"Policy/{name.capitalize()} Value"] = float(value)
        return state, stats | {"Policy/Learning Rate": rate}

    def recent_values(self, state: TrainState, scalings: Scalings) -> Stats:
        return {}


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
