"""`AgentBatch`: many agents whose state is held in arrays, with one call for all of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiltyard.core import limits
from tiltyard.core.constants import FLOAT32_MAX
from tiltyard.core.errors import AgentError
from tiltyard.core.specs import ActionSpec, BehaviorSpec
from tiltyard.core.steps import Actions, Bools, Ints, Steps
from tiltyard.game.actuators import fully_masked_error, run_heuristic
from tiltyard.game.base_agent import BaseAgent, BaseAgentImpl
from tiltyard.game.batch_sensors import BatchSensors
from tiltyard.game.behavior import EVERY_STEP, Behavior, DecisionRequester
from tiltyard.game.recorder import DemoRecorder
from tiltyard.game.registry import AgentRegistry
from tiltyard.game.reward_terms import RewardTerms
from tiltyard.game.sensors.base import Sensor
from tiltyard.game.utils import check_int, zero_actions

_NO_GROUP = -1


class AgentBatch(BaseAgent):
    """`count` agents, which to a trainer look like `Agent`s.

    They all decide at the same time, but each has its own episodes. Every array has one row for
    each agent, and `sensors` has a list for each. A `recorder` records the agent in row 0.
    """

    _impl: "BatchImpl"

    def __init__(
        self,
        behavior: Behavior,
        count: int,
        *,
        sensors: Sequence[Sequence[Sensor]] = (),
        requester: DecisionRequester | None = EVERY_STEP,
        max_step: int = 0,
        recorder: DemoRecorder | None = None,
    ) -> None:
        super().__init__(requester, max_step)
        self.sensors = list(sensors)
        self.recorder = recorder
        self._impl = BatchImpl(self, behavior, check_int(type(self).__name__, "count", count, 1))

    def on_episode_begin(self, rows: Ints) -> None:
        """Override this to put the agents with these indices in their start state."""

    def collect_observations(self) -> ArrayLike | None:
        """Override this to return [count, behavior.observations]. The array is copied.

        Fill the agents' other vector sensors and buffer sensors here too.
        """
        if self.behavior.observations:
            raise NotImplementedError(f"{type(self).__name__} needs a collect_observations method")
        return None

    def mask_actions(self, action_mask: Bools) -> None:
        """Override this to write False into [count, choices]. The branches lie side by side."""

    def on_action_received(self, actions: Actions) -> None:
        """Override this to act on [count, continuous] and [count, branches], and give rewards."""

    def add_reward(self, reward: ArrayLike, name: str | None = None) -> None:
        """Add one reward for each agent, as [count], or one number for all."""
        self._impl.add_reward(reward, name)

    def set_reward(self, reward: ArrayLike, name: str | None = None) -> None:
        """Replace all reward that was added since the agents last observed."""
        self._impl.add_reward(reward, name, replace=True)

    def set_groups(self, groups: ArrayLike) -> None:
        """Put each agent in a group, as [count] numbers from 0. An agent with -1 is in none."""
        self._impl.set_groups(groups)

    def add_group_reward(self, reward: ArrayLike, name: str | None = None) -> None:
        """Add one reward for each group, or one number for all. Each member gets all of it."""
        self._impl.add_group_reward(reward, name)

    def set_group_reward(self, reward: ArrayLike, name: str | None = None) -> None:
        """Replace all group reward that was added since the agents last observed."""
        self._impl.add_group_reward(reward, name, replace=True)

    def end_episode(self, rows: ArrayLike) -> None:
        """End episodes that are won or lost. `rows` holds indices, or is a mask of bools."""
        self._impl.end_episodes(rows, interrupted=False)

    def interrupt_episode(self, rows: ArrayLike) -> None:
        """End episodes that ran out of time. `rows` holds indices, or is a mask of bools."""
        self._impl.end_episodes(rows, interrupted=True)

    @property
    def count(self) -> int:
        """The number of agents."""
        return self._impl.size

    @property
    def step_count(self) -> Ints:
        """[count]: the steps of the Academy in each agent's episode."""
        return self._impl.step_count.copy()

    @property
    def completed_episodes(self) -> Ints:
        """[count]: how many episodes have ended or were interrupted."""
        return self._impl.completed_episodes.copy()

    @property
    def cumulative_reward(self) -> NDArray[np.float64]:
        """[count]: the reward so far in each agent's episode."""
        return self._impl.cumulative_reward.copy()

    @property
    def last_return(self) -> NDArray[np.float64]:
        """[count]: the cumulative reward of the last completed episode, or NaN if there is none."""
        return self._impl.last_return.copy()


class BatchImpl(BaseAgentImpl):
    """The state of an `AgentBatch`. It follows `AgentImpl`, with arrays in place of numbers."""

    agent: AgentBatch
    step_count: NDArray[np.int64]

    def __init__(self, agent: AgentBatch, behavior: Behavior, size: int) -> None:
        super().__init__(agent, behavior)
        self.size = size
        self._build_spec(sensors=())
        AgentRegistry().check_limits(self)  # before any array is made
        self.step_count, self.completed_episodes = np.zeros((2, size), np.int64)
        self.cumulative_reward, self._reward, self._group_reward = np.zeros((3, size))
        self.last_return = np.full(size, np.nan)
        self.actions = zero_actions(self.spec.actions, size)
        self._all = np.arange(size)
        self._terms, self._group_terms = RewardTerms(), RewardTerms()
        self._groups = np.full(size, _NO_GROUP)
        self._group_count = 0  # one more than the highest number that a group has had
        self._group_ids = [0]  # by number; the last is that of no group
        self._has_decided = np.zeros(size, bool)

    def build_spec(self) -> None:
        self._build_spec(self.agent.sensors)
        if not self.spec.observations:
            raise AgentError(f"{self.label} observes nothing. Give it observations, or sensors.")
        limits.check_spec(self.behavior.name, self.spec)

    def _build_spec(self, sensors: Sequence[Sequence[Sensor]]) -> None:
        self._sensors = BatchSensors(self.label, self.behavior, self.size, sensors)
        actions = ActionSpec(self.behavior.continuous, tuple(self.behavior.branches))
        self.spec = BehaviorSpec(self._sensors.specs, actions)

    def set_groups(self, groups: ArrayLike) -> None:
        numbers = np.array(groups)
        is_whole = numbers.dtype.kind in "iu" and numbers.shape == (self.size,)
        if not (is_whole and ((numbers >= _NO_GROUP) & (numbers < self.size)).all()):
            raise AgentError(
                f"{self.label} needs {self.size} whole numbers as its groups, each from -1 to "
                f"{self.size - 1}."
            )
        self._groups = numbers
        self._group_count = max(self._group_count, int(numbers.max()) + 1)

    def add_group_reward(
        self, reward: ArrayLike, name: str | None, *, replace: bool = False
    ) -> None:
        if not self._group_count:
            raise AgentError(f"{self.label} has no groups to reward. Call set_groups first.")
        by_group = np.broadcast_to(self._checked(reward, self._group_count), self._group_count)
        values = np.append(by_group, 0)[self._groups]
        if replace:
            self._group_reward[:] = 0
            self._group_terms.pending.clear()
        if name is not None:
            self._group_terms.add(name, values)
        self._group_reward += values

    def _checked(self, reward: ArrayLike, count: int) -> NDArray[np.float64]:
        values = np.asarray(reward, np.float64)
        if values.shape not in ((), (count,)):
            raise AgentError(
                f"{self.label} was given rewards of shape {values.shape}. "
                f"Give one number, or {count}."
            )
        finite = np.abs(values) < FLOAT32_MAX
        if finite.all():
            return values
        row = int(finite.argmin())
        self.non_finite_reward(values.item(row), f" in row {row}")
        return np.where(finite, values, np.nan)

    def add_reward(self, reward: ArrayLike, name: str | None, *, replace: bool = False) -> None:
        values = self._checked(reward, self.size)
        if not self.enabled:
            self.count_discarded_rewards("disabled", int(values.any()))
        if replace:
            self.cumulative_reward -= self._reward
            self._reward[:] = 0
            self._terms.pending.clear()
        if name is not None:
            self._terms.add(name, np.broadcast_to(values, self.size))
        self._reward += values
        self.cumulative_reward += values

    def begin_episode(self, rows: Ints | None = None) -> None:
        rows = self._all.copy() if rows is None else rows
        self.step_count[rows] = 0
        # New arrays, because the game may still be using those that it was given.
        self.actions = Actions(self.actions.continuous.copy(), self.actions.discrete.copy())
        self.actions.continuous[rows] = self.actions.discrete[rows] = 0
        self.run_callback("on_episode_begin", self.agent.on_episode_begin, rows)

    def send_observations(self) -> None:
        self.wants_decision = False
        steps = self._steps(self._all, interrupted=False)
        self._terms.settle()
        self._group_terms.settle()
        if spans := self.spec.actions.spans:
            self.agent.mask_actions(steps.action_mask)
            for branch, (start, end) in enumerate(spans):
                has_choice = steps.action_mask[:, start:end].any(axis=1)
                if not has_choice.all():
                    raise fully_masked_error(f"Row {has_choice.argmin()} of {self.label}", branch)
        self._record(steps, done=False)
        self._has_decided[:] = True
        self.policy.request(self, steps)

    def by_heuristic(self) -> Actions:
        actions = zero_actions(self.spec.actions, self.size)
        run_heuristic(self.label, self.agent.heuristic, actions, self.spec.actions.branches)
        return actions

    def act(self) -> None:
        if self.wants_action:
            self.wants_action = False
            self.agent.on_action_received(self.actions)
        if self.agent.max_step and self.enabled:
            self.end_episodes(self.step_count >= self.agent.max_step, interrupted=True)

    def end_episodes(self, which: Any, *, interrupted: bool) -> None:
        self.check_can_end()
        try:
            rows = np.unique(self._all[which])
        except IndexError as error:
            raise AgentError(
                f"{self.label} has {self.size} agents, and cannot end these: {error}"
            ) from error
        if len(rows):
            self.completed_episodes[rows] += 1
            self.last_return[rows] = self.cumulative_reward[rows]
            self._send_terminals(rows, interrupted=interrupted)
            self.begin_episode(rows)

    def leave_policy(self) -> None:
        if self._has_decided.any():
            self.check_can_end()
            self._send_terminals(self._all, interrupted=False)

    def drop_episode(self) -> None:
        if self._has_decided[0] and self.agent.recorder:  # or the file would join two episodes
            self._record(self._steps(self._all[:1], interrupted=True), done=True)
        self._clear_episodes(self._all)

    def _send_terminals(self, rows: Ints, *, interrupted: bool) -> None:
        self.count_episodes(len(rows))
        decided = self._has_decided[rows]
        discarded = np.count_nonzero((self._reward + self._group_reward)[rows[~decided]])
        self.count_discarded_rewards("no decision", int(discarded))
        if decided.any():
            steps = self._steps(rows[decided], interrupted=interrupted)
            self.policy.end_episode(steps)
            self._record(steps, done=True)
            if any(terms.sums or terms.pending for terms in (self._terms, self._group_terms)):
                for row in rows[decided]:
                    self.send_terms(self._terms.of_row(row), self._group_terms.of_row(row))
        self._clear_episodes(rows)

    def _clear_episodes(self, rows: Ints) -> None:
        self._has_decided[rows] = False
        self.cumulative_reward[rows] = self._reward[rows] = self._group_reward[rows] = 0
        self._sensors.reset(rows)
        for terms in self._terms, self._group_terms:
            for sums in [*terms.sums.values(), *terms.pending.values()]:
                sums[rows] = 0

    def _steps(self, rows: Ints, *, interrupted: bool) -> Steps:
        """Observe, and take the rewards that were given since the last observation."""
        obs = self.run_callback(
            "collect_observations",
            self._sensors.observe,
            self.agent.collect_observations,
            rows,
            self.academy._policies.rays,
            self.allows_non_finite,
        )
        reward = self._reward[rows].astype(np.float32)
        self._reward[rows] = 0
        agents = (self.id + rows).astype(np.int32)
        steps = Steps.plain(self.spec, agents, obs, reward, np.full(len(rows), interrupted))
        if self._group_count:
            while len(self._group_ids) <= self._group_count:
                self._group_ids.insert(-1, next(self.academy._registry.group_ids))
            steps.group[:] = np.take(self._group_ids, self._groups[rows])
            steps.group_reward[:] = self._group_reward[rows]
            self._group_reward[rows] = 0
        return steps

    def _record(self, steps: Steps, *, done: bool) -> None:
        if self.agent.recorder and steps.agent[0] == self.id:
            previous = Actions(self.actions.continuous[0], self.actions.discrete[0])
            record, first = steps.only(slice(1)), not self._has_decided[0]
            self.agent.recorder._write(self, record, previous, first=first, done=done)
