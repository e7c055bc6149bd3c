"""`AgentBatch`: many agents whose state is held in arrays, with one call for all of them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiltyard.core.constants import FLOAT32_MAX
from tiltyard.core.errors import AgentError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Bools, Floats, Ints, Steps
from tiltyard.game.actuators import fully_masked_error, run_heuristic
from tiltyard.game.base_agent import BaseAgent, BaseAgentImpl
from tiltyard.game.behavior import EVERY_STEP, Behavior, DecisionRequester
from tiltyard.game.registry import AgentRegistry
from tiltyard.game.reward_terms import RewardTerms
from tiltyard.game.sensors.base import SensorError, non_finite_error, stacked
from tiltyard.game.sensors.vector import VectorSensor, wrong_count_error
from tiltyard.game.utils import check_int, zero_actions


class AgentBatch(BaseAgent):
    """`count` agents with one vector observation each. To a trainer they look like `Agent`s.

    They all decide at the same time, but each has its own episodes. Every array has one row for
    each agent.
    """

    _impl: "BatchImpl"

    def __init__(
        self,
        behavior: Behavior,
        count: int,
        *,
        requester: DecisionRequester | None = EVERY_STEP,
        max_step: int = 0,
    ) -> None:
        super().__init__(requester, max_step)
        self._impl = BatchImpl(self, behavior, check_int(type(self).__name__, "count", count, 1))

    def on_episode_begin(self, rows: Ints) -> None:
        """Override this to put the agents with these indices in their start state."""

    def collect_observations(self) -> ArrayLike:
        """Override this to return [count, behavior.observations]. The array is copied."""
        raise NotImplementedError(f"{type(self).__name__} needs a collect_observations method")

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
        owner = f"Behavior {behavior.name!r} of a batch"
        check_int(owner, "observations", behavior.observations, 1)
        self.size = size
        self.build_spec()
        AgentRegistry().check_limits(self)  # before any array is made
        self.step_count, self.completed_episodes = np.zeros((2, size), np.int64)
        self.cumulative_reward, self._reward = np.zeros((2, size))
        self.last_return = np.full(size, np.nan)
        self.actions = zero_actions(self.spec.actions, size)
        self._all = np.arange(size)
        self._terms = RewardTerms()
        self._has_decided = np.zeros(size, bool)
        self._frames = np.zeros((size, behavior.observations * behavior.stacks), np.float32)

    def build_spec(self) -> None:
        self._vector = VectorSensor(self.behavior.observations)
        sensor = stacked(self._vector, self.behavior.stacks)
        actions = ActionSpec(self.behavior.continuous, tuple(self.behavior.branches))
        self.spec = BehaviorSpec((ObservationSpec(sensor.shape, sensor.name),), actions)

    def add_reward(self, reward: ArrayLike, name: str | None, *, replace: bool = False) -> None:
        values = np.asarray(reward, np.float64)
        if values.shape not in ((), (self.size,)):
            raise AgentError(
                f"{self.label} was given rewards of shape {values.shape}. "
                f"Give one number, or {self.size}."
            )
        finite = np.abs(values) < FLOAT32_MAX
        if not finite.all():
            row = int(finite.argmin())
            self.non_finite_reward(values.item(row), f" in row {row}")
            values = np.where(finite, values, np.nan)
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
        steps = self._steps(slice(None), interrupted=False)
        self._has_decided[:] = True
        self._terms.settle()
        if spans := self.spec.actions.spans:
            self.agent.mask_actions(steps.action_mask)
            for branch, (start, end) in enumerate(spans):
                has_choice = steps.action_mask[:, start:end].any(axis=1)
                if not has_choice.all():
                    raise fully_masked_error(f"Row {has_choice.argmin()} of {self.label}", branch)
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
        self._clear_episodes(self._all)

    def _send_terminals(self, rows: Ints, *, interrupted: bool) -> None:
        self.count_episodes(len(rows))
        decided = self._has_decided[rows]
        discarded = np.count_nonzero(self._reward[rows[~decided]])
        self.count_discarded_rewards("no decision", int(discarded))
        if decided.any():
            steps = self._steps(rows[decided], interrupted=interrupted)
            self.policy.end_episode(steps)
            if self._terms.sums or self._terms.pending:
                for row in rows[decided]:
                    self.send_terms(self._terms.of_row(row))
        self._clear_episodes(rows)

    def _clear_episodes(self, rows: Ints) -> None:
        self._has_decided[rows] = False
        self.cumulative_reward[rows] = self._reward[rows] = self._frames[rows] = 0
        for sums in [*self._terms.sums.values(), *self._terms.pending.values()]:
            sums[rows] = 0

    def _steps(self, rows: Ints | slice, *, interrupted: bool) -> Steps:
        """Observe, and take the rewards that were given since the last observation."""
        obs = self.run_callback("collect_observations", self._observe, rows)
        reward = self._reward[rows].astype(np.float32)
        self._reward[rows] = 0
        agents = (self.id + self._all[rows]).astype(np.int32)
        return Steps.plain(self.spec, agents, (obs,), reward, np.full(len(agents), interrupted))

    def _observe(self, rows: Ints | slice) -> Floats:
        name = self._vector.name
        size = self.behavior.observations
        given = np.asarray(self.agent.collect_observations())
        if given.ndim != 2 or len(given) != self.size:
            raise SensorError(
                f"sensor '{name}' was given the shape {given.shape}. "
                f"Return {(self.size, size)} from collect_observations."
            )
        if given.shape[1] != size:
            raise wrong_count_error(name, given.shape[1], size)
        with np.errstate(over="ignore"):
            obs: Floats = given[rows].astype(np.float32)
        if not (self.allows_non_finite or np.isfinite(obs).all()):
            row, column = np.argwhere(~np.isfinite(obs))[0].tolist()
            raise non_finite_error(name, obs[row, column], [self._all[rows].item(row), column])
        if self.behavior.stacks > 1:
            self._frames[rows] = obs = np.concatenate([self._frames[rows, size:], obs], axis=1)
        return obs
