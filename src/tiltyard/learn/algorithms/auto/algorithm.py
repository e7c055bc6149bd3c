"""What `auto` learns from, and when."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.trainers import AutoSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Floats, Ints
from tiltyard.learn import optimization
from tiltyard.learn.agent_tracker import NO_ROW, Records
from tiltyard.learn.algorithms.auto import boards, defaults, greedy, successes
from tiltyard.learn.algorithms.auto.batch import Transitions
from tiltyard.learn.algorithms.auto.constants import Constants
from tiltyard.learn.algorithms.auto.critic import QNetwork, Scale
from tiltyard.learn.algorithms.auto.horizon import rising_gammas
from tiltyard.learn.algorithms.auto.jumps import JumpDetector
from tiltyard.learn.algorithms.auto.networks import Critics, Greedy, TargetState
from tiltyard.learn.algorithms.auto.novelty import EpisodicMemory
from tiltyard.learn.algorithms.auto.prediction import Predictor
from tiltyard.learn.algorithms.auto.recipe import CAMERA, SELF_PLAY, Recipe
from tiltyard.learn.algorithms.auto.shifts import is_camera
from tiltyard.learn.algorithms.auto.step import gradient_step
from tiltyard.learn.algorithms.auto.warm_start import WarmStart
from tiltyard.learn.algorithms.base import Networks, ReplayAlgorithm, UpdateContext, UpdateJob
from tiltyard.learn.buffers.replay import Favoured, ReplayBuffer
from tiltyard.learn.buffers.survivors import Survivors
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.optimization import Stats, TrainState
from tiltyard.nets.layers import Linear, parameter
from tiltyard.nets.models import Actor
from tiltyard.nets.normed import NormedBody

RECIPE = Recipe()
_AT_ONCE = 16  # gradient steps in one update
_FOR_SIGNALS = 2  # of those minibatches also train the reward models
_UNEXPLAINED_STEPS = 500  # that the networks have learned from, and that the buffer lacks
_RECENT_STEPS = 2000
_DEMO_SHARE = 0.25  # of a minibatch
_EZ_GREEDY_HALVED, _GREEDY_EZ_GREEDY_HALVED = 5000, 2000  # gradient steps, at the first pace
_SEARCHING_EZ_GREEDY_HALVED = 20_000  # while successes are rare
_TRACE_HALVED = 6000  # gradient steps
_SETTLING_UPDATES = 2000  # gradient steps. Without an end, the learning rate falls as their root
_SUCCESSES_BEFORE_ONE_STEP = 30  # until then, long returns carry a rare reward back sooner
_NEAR_ONE = 0.9999  # arctanh has no value at 1


class Auto(ReplayAlgorithm):
    """Samples n-step transitions, from its replay buffer and from any demonstrations."""

    def __init__(self, spec: BehaviorSpec, settings: BehaviorSettings) -> None:
        hyper, network = settings.hyperparameters, settings.network_settings
        assert isinstance(hyper, AutoSettings)
        capacity = defaults.buffer_size(spec, network.memory_size)
        self._cameras = tuple(i for i, each in enumerate(spec.observations) if is_camera(each))
        self._recipe = SELF_PLAY if settings.self_play else CAMERA if self._cameras else RECIPE
        capacity = hyper.buffer_size or capacity
        super().__init__(spec, settings, capacity)
        self._hyper = hyper
        self.saved_buffer = self.buffer
        self.buffer.survivors = Survivors()
        self._demos: ReplayBuffer | None = None
        explores = spec.actions.branches and (self._recipe.novelty or self._recipe.rehearsal)
        self._memory = EpisodicMemory(spec) if explores else None  # until it has enough successes
        self._demo_successes = 0
        self._warm = WarmStart()
        self._cooling = range(0)  # the steps over which the learning rate falls to 0
        self._init_steps = hyper.buffer_init_steps or defaults.buffer_init_steps(spec)
        self._batch_size = defaults.batch_size(spec, settings)
        self._n_steps = hyper.n_steps or self._recipe.n_steps
        is_traced = not (hyper.n_steps or spec.actions.continuous or defaults.encoding_cost(spec))
        self._lengths = range(1 if is_traced else self._n_steps, self._n_steps + 1)
        self._may_be_greedy = self._recipe.greedy and greedy.suits(spec, settings)
        self._may_shorten = bool(self._cameras) and not (hyper.n_steps or spec.actions.continuous)
        is_choosing = not (spec.actions.continuous or self._cameras)
        self._may_be_a_board = bool(settings.self_play) and is_choosing
        self._jump_detector = JumpDetector()
        self._tau = hyper.tau or defaults.tau(spec)
        # A minibatch is [time, columns] of rows. Without memory only the first time is learned.
        self._time = network.sequence_length + 1 if network.memory else self._n_steps + 1
        self._columns = self._batch_size // network.sequence_length
        self._per_call = optimization.batches_per_call(
            spec, network, (1 + len(self._lengths)) * self._batch_size, _AT_ONCE
        )

    @property
    def steps_per_update(self) -> float:
        return self._pace(self.buffer.decisions + self._warm.head_start)

    def _pace(self, steps: int) -> float:
        given, self_play = self._hyper.steps_per_update, bool(self._settings.self_play)
        return given or defaults.steps_per_update(self._spec, self.buffer.agents, steps, self_play)

    @property
    def backlog(self) -> int:  # type: ignore[override]
        return int(_AT_ONCE * self.steps_per_update / 2)

    def ez_greedy_share(self, step: int) -> float:
        halved = _EZ_GREEDY_HALVED
        if self._may_be_greedy:  # which explores little by itself, and so may never find a reward
            is_searching = self._memory and not self._warm.head_start
            halved = _SEARCHING_EZ_GREEDY_HALVED if is_searching else _GREEDY_EZ_GREEDY_HALVED
        return self._recipe.ez_greedy / (
            1 + (step + self._warm.head_start) / self._pace(0) / halved
        )

    def go_on_from(self, state: TrainState) -> None:
        """The start is warm if the networks have learned from steps that the buffer lacks."""
        self._count_successes()
        fastest_pace = self._hyper.steps_per_update or defaults.steps_per_update(self._spec, 1)
        learned_from = int(state.adam.count) * fastest_pace
        if learned_from > self.buffer.decisions + _UNEXPLAINED_STEPS:
            max_steps = self._settings.max_steps
            self._warm = WarmStart.of(state.networks, learned_from, max_steps, self._recipe)
            stays_greedy = self._may_be_greedy and not self._settings.behavioral_cloning
            if stays_greedy and greedy.has_played(state.target):
                self._warm = self._warm.without_teacher()  # to hold the critic is to hold both
            if not self._hyper.buffer_init_steps:
                self._init_steps = max(self._init_steps, self._warm.phase_steps)

    def cool_down(self, step: int, steps: int) -> int:
        """A trained actor is as noisy as its last updates. The critic's policy is averaged."""
        if self._has_falling_rate and not self._is_greedy(step, self.buffer.decisions):
            self._cooling = range(step, step + steps)
        return len(self._cooling)

    @property
    def _has_falling_rate(self) -> bool:
        return self._settings.ends_by_itself and self._hyper.learning_rate_schedule == "linear"

    def _present_learning_rate(self, job: UpdateJob, state: TrainState, step: int) -> float:
        rate = self._learning_rate(step) * self._warm.learning_rate_share(job.buffered)
        if self._has_falling_rate:
            rate /= math.sqrt(1 + int(state.adam.count) / _SETTLING_UPDATES)
        if cooling := self._cooling:
            rate *= min(max((cooling.stop - step) / len(cooling), 0), 1)
        return rate

    def with_policy_of(self, earlier: Networks, updated: Networks) -> Networks:
        """The entropy cannot follow its weight meanwhile, so that would grow without end."""
        critics = replace(updated.critic, entropy_weight=earlier.critic.entropy_weight)
        return Networks(earlier.actor, critics)

    def hold_on_to(self, actor: Actor, step: int) -> None:
        self._warm = WarmStart.after_teaching(actor, self.buffer.decisions, step)

    def let_go(self) -> None:
        self._warm = self._warm.without_teacher()

    def add(self, records: Records) -> None:
        """As with POCA, each member of a group also counts the rewards of the others."""
        steps = records.steps._replace(reward=records.steps.reward + records.mates_reward)
        records = records._replace(steps=steps)
        self.buffer.add(records, self._memory.visit(records) if self._memory else 0.0)
        if self._warm.is_waiting:
            self._warm = self._warm.having_played(self.buffer, self.steps_per_update)
            self.update_clock = []

    def begin_lesson(self) -> None:
        self.buffer.fade_out()

    def add_demonstrations(self, demos: Table) -> None:
        """Keep demonstrations beside the agents' own steps, for good."""
        action = demos.action.copy()
        size = self._spec.actions.continuous
        action[:, :size] = np.arctanh(action[:, :size].clip(-_NEAR_ONE, _NEAR_ONE))
        memory = np.zeros((len(action), self._settings.network_settings.memory_size), np.float32)
        self._demos = ReplayBuffer.of(self._spec, demos._replace(action=action, memory=memory))
        self._demo_successes = int(successes.reached(demos).sum())

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        actor = Actor(rng, self._spec, self._settings)
        actions, signals, width = self._spec.actions, len(self._signals), self._hyper.critic_units
        assert isinstance(actor.body, NormedBody)
        sizes = actor.body.encoded_width, width, len(actor.body.stack.layers)
        count = 2 if actions.continuous else 1
        twins = tuple(QNetwork(rng, *sizes, actions, signals) for _ in range(count))
        critics = Critics(twins, entropy_weight=parameter(np.zeros(())))
        target = TargetState(twins, Scale.unknown(signals))
        if actions.branches:
            predictor = Predictor(rng, width, actions.choices)
            novelty_head = Linear.normal(rng, width, 1 + actions.choices, 0)
            critics = replace(critics, predictor=predictor, novelty=novelty_head)
            target = target._replace(successes=parameter(np.zeros(())))
            if self._settings.self_play:
                outcome = Linear.normal(rng, width, 2 * actions.choices, 0)
                critics = replace(critics, outcome=outcome)
                target = target._replace(score_unit=parameter(np.ones(())))
        if not actions.continuous:
            target = target._replace(greedy=Greedy(actor.head, parameter(np.zeros(()))))
        return TrainState.create(Networks(actor, critics), target)

    def behavior_policy(self, state: TrainState) -> Actor:
        actor = super().behavior_policy(state)
        steps = self.buffer.decisions
        is_held = self._warm.is_frozen(steps) or self._warm.teacher_share(steps)
        return actor if is_held else greedy.newest(actor, state.target)

    def warmup_job(self) -> UpdateJob:
        rows = np.arange(self._time * self._columns)
        table = Table.empty(self._spec, len(rows), self._settings.network_settings.memory_size)
        table.action_mask[:] = True
        return self._job(table, rows.reshape(1, self._time, -1), rows, np.random.default_rng(0))

    def game_steps_to_first_update(self) -> float:
        return (self._init_steps - self.buffer.decisions) / self.buffer.agents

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
        if self.buffer.decisions < self._init_steps or self._warm.is_waiting:
            return None
        count = _AT_ONCE * self._columns
        demo_count = int(count * _DEMO_SHARE)
        success_count, favoured = self._count_successes()
        jumps = self._jump_detector.jumps(self.buffer)
        time = self._time
        if not self._settings.network_settings.memory:
            time = max(self._return_lengths(jumps, success_count)) + 1
        demos = self._demos and self._demos.sample_n_step(rng, demo_count, time, length)
        own_count = count - demo_count if demos else count
        if self._recipe.anticipation:
            favoured = Favoured(self.buffer.newest(_RECENT_STEPS), self._recipe.anticipation)
        table = self.buffer.sample_n_step(rng, own_count, time, length, favoured)
        if not table:
            return None
        rows = np.arange(len(table.next)).reshape(time, -1)
        own = rows[table.next[rows] != NO_ROW]
        if demos:
            rows = np.hstack([rows, rows.size + np.arange(len(demos.next)).reshape(time, -1)])
            table = table.followed_by(demos)
        columns = rng.permutation(count).reshape(_AT_ONCE, -1)
        job = self._job(table, rows[:, columns].transpose(1, 0, 2), own, rng)
        return job._replace(successes=success_count, buffered=self.buffer.decisions, jumps=jumps)

    def _return_lengths(self, jumps: bool, success_count: int) -> range:
        has_found_the_way = success_count >= _SUCCESSES_BEFORE_ONE_STEP
        return range(1, 2) if self._may_shorten and jumps and has_found_the_way else self._lengths

    def _count_successes(self) -> tuple[int, Favoured | None]:
        """Their number, and the steps to rehearse. Once there are enough, exploring is over."""
        if not self._memory:
            return successes.ENOUGH, None
        table = self.buffer.filled
        rows = np.flatnonzero(successes.reached(table))
        count = len(rows) + self._demo_successes
        if count >= successes.ENOUGH:
            self._memory = None
            return successes.ENOUGH, None
        return count, successes.rehearsal(table, rows, self._recipe.rehearsal)

    def _job(self, table: Table, batches: Ints, own: Ints, rng: np.random.Generator) -> UpdateJob:
        rows = np.flatnonzero(table.next != NO_ROW)
        signal_batches = rng.choice(own, (_FOR_SIGNALS, self._batch_size))
        return UpdateJob(table, rows, batches, signal_batches, cloning_runs=len(batches))

    def _is_greedy(self, step: int, buffered: int) -> bool:
        """Whether the policy is the critic's. While it imitates, it needs weights of its own."""
        cloning = self._settings.behavioral_cloning
        is_cloning = cloning and cloning.strength and not 0 < cloning.steps <= step
        return self._may_be_greedy and not (is_cloning or self._warm.teacher_share(buffered))

    def _present_recipe(self, job: UpdateJob, state: TrainState) -> Recipe:
        """The recipe for a board, for a game that jumps, or for one that does not."""
        recipe, updates = self._recipe, int(state.adam.count)
        if boards.has_squares(state):
            if self._settings.self_play:
                return boards.recipe_for(job.table.age[job.batches[:, 0]])
            recipe = recipe._replace(prediction=0.0)  # squares collapse if they predict themselves
        if self._settings.self_play:  # after a jump, a state shows mostly the opponent's reply
            return recipe._replace(least_trace=0.0, prediction=0.0) if job.jumps else recipe
        if len(self._lengths) == 1:
            return recipe
        if not job.jumps:  # in a game of physics, all observations matter, and steps are short
            first_horizon = recipe.first_horizon if job.successes < successes.ENOUGH else 1.0
            return recipe._replace(sparsity=0.0, first_horizon=first_horizon)
        fading = 1 / (1 + (updates / _TRACE_HALVED) ** 2)
        return recipe._replace(least_trace=fading * recipe.least_trace)

    def update(
        self,
        state: TrainState,
        job: UpdateJob,
        rewards: Mapping[str, Floats],
        context: UpdateContext,
    ) -> tuple[TrainState, Stats]:
        table, actions = job.table, self._spec.actions
        progress = min(context.step / self._settings.max_steps, 1.0)
        if self._may_be_a_board and not int(state.adam.count) and boards.is_board(table):
            state = boards.with_squares(state)
        recipe = self._present_recipe(job, state)
        gammas = np.minimum(self._gammas, recipe.most_gamma)
        if actions.branches:
            gammas = rising_gammas(gammas, recipe.first_horizon, int(state.adam.count), progress)
        transitions = Transitions(
            table=table,
            rewards=np.stack([rewards[name] for name in self._signals], axis=1),
            successes=successes.reached(table),
            gammas=gammas,
            episodic=self._episodic,
            lengths=self._return_lengths(job.jumps, job.successes),
            continuous=actions.continuous,
            rng=context.rng,
            cameras=self._cameras,
        )
        learning_rate = self._present_learning_rate(job, state, context.step)
        is_greedy = self._is_greedy(context.step, job.buffered)
        constants = Constants(
            scalings=context.scalings,
            learning_rate=learning_rate,
            tau=self._tau,
            successes=float(job.successes),
            progress=progress,
            trains_actor=not self._warm.is_frozen(job.buffered),
            is_calibrating=self._warm.is_calibrating(job.buffered),
            anchor=self._warm.anchor,
            anchor_share=self._warm.anchor_share(job.buffered),
            teacher=None if is_greedy else self._warm.teacher,
            teacher_weight=recipe.teacher * self._warm.teacher_share(job.buffered),
            recipe=recipe,
            is_greedy=is_greedy,
        )
        state, stats = optimization.run_minibatches(
            gradient_step,
            state,
            batches=job.batches,
            gather=transitions.gather,
            constants=constants,
            per_call=self._per_call,
            stop=context.stop,
        )
        for name, value in zip(self._signals, np.asarray(state.target.scale.mean), strict=True):
            stats[f"Policy/{name.capitalize()} Value"] = float(value)
        return state, stats | {"Policy/Learning Rate": learning_rate}
