"""Many agents whose state is held in arrays, with one call for all of them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiltyard.core.constants import FLOAT32_MAX
from tiltyard.core.errors import AgentError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Bools, Floats, Ints, Steps
from tiltyard.game.actuators import check_heuristic, fully_masked
from tiltyard.game.behavior import EVERY_STEP, Behavior, DecisionRequester
from tiltyard.game.member import Actor, Member
from tiltyard.game.policies import wire_name
from tiltyard.game.population import Population
from tiltyard.game.rules import whole
from tiltyard.game.sensors.base import SensorError, StackingSensor, not_finite
from tiltyard.game.sensors.values import VectorSensor, wrong_count


class AgentBatch(Actor):
    """`count` agents with one vector observation each. A trainer cannot tell them from `Agent`s.

    They decide together, and their episodes end apart. Arrays have a row for each agent, and
    `rows` are indices or a mask of bools.
    """

    _member: "_Batch"

    def __init__(
        self,
        behavior: Behavior,
        count: int,
        *,
        requester: DecisionRequester | None = EVERY_STEP,
        max_step: int = 0,
    ) -> None:
        super().__init__(requester, max_step)
        self._member = _Batch(self, behavior, whole(type(self).__name__, "count", count, 1))

    # To override

    def on_episode_begin(self, rows: Ints) -> None:
        """Put the agents with these indices at the start."""

    def collect_observations(self) -> ArrayLike:
        """Return [count, behavior.observations]. It is copied."""
        raise NotImplementedError(f"{type(self).__name__} needs a collect_observations method")

    def mask_actions(self, action_mask: Bools) -> None:
        """Write False into [count, choices], which has all branches side by side."""

    def on_action_received(self, actions: Actions) -> None:
        """Act on [count, continuous] and [count, branches], and give rewards."""

    def heuristic(self, actions: Actions) -> None:
        """Decide without a trainer or model, by writing into `actions`, which are zeros."""
        self._member.warn_of_no_heuristic()

    # To call

    def add_reward(self, reward: ArrayLike) -> None:
        """One for each agent, or one for all."""
        self._member.add_reward(reward)

    def set_reward(self, reward: ArrayLike) -> None:
        """Replace all that was added since the agents last observed."""
        self._member.add_reward(reward, replace=True)

    def end_episode(self, rows: ArrayLike) -> None:
        self._member.finish(rows, interrupted=False)

    def interrupt_episode(self, rows: ArrayLike) -> None:
        self._member.finish(rows, interrupted=True)

    # To read

    @property
    def count(self) -> int:
        return self._member.size

    @property
    def step_count(self) -> Ints:
        return self._member.step_count.copy()

    @property
    def completed_episodes(self) -> Ints:
        return self._member.completed_episodes.copy()

    @property
    def cumulative_reward(self) -> NDArray[np.float64]:
        return self._member.cumulative_reward.copy()

    @property
    def last_return(self) -> NDArray[np.float64]:
        """NaN until an episode is complete."""
        return self._member.last_return.copy()


class _Batch(Member):
    actor: AgentBatch
    step_count: NDArray[np.int64]

    def __init__(self, actor: AgentBatch, behavior: Behavior, size: int) -> None:
        super().__init__(actor, behavior)
        whole(f"Behavior {behavior.name!r} of a batch", "observations", behavior.observations, 1)
        self.build()
        Population().check(wire_name(behavior), self.spec, size)  # before any array is made
        self.size, self._all = size, np.arange(size)
        self.step_count, self.completed_episodes = np.zeros((2, size), np.int64)
        self.cumulative_reward, self._reward = np.zeros((2, size))
        self.last_return = np.full(size, np.nan)
        self._open = np.zeros(size, bool)  # the policy has seen this episode, and not its end
        self._frames = np.zeros((size, behavior.observations * behavior.stacks), np.float32)
        self._actions = self._zeros()

    def build(self) -> None:
        behavior = self.behavior
        self._vector = VectorSensor(behavior.observations)
        sensor = (
            StackingSensor(self._vector, behavior.stacks) if behavior.stacks > 1 else self._vector
        )
        actions = ActionSpec(behavior.continuous, tuple(behavior.branches))
        self.spec = BehaviorSpec((ObservationSpec(sensor.shape, sensor.name),), actions)

    def add_reward(self, reward: ArrayLike, replace: bool = False) -> None:
        values = np.asarray(reward, np.float64)
        if values.shape not in ((), (self.size,)):
            raise AgentError(
                f"{self.label} was given rewards of shape {values.shape}. "
                f"Give one number, or {self.size}."
            )
        if not (fine := np.abs(values) < FLOAT32_MAX).all():
            row = int(fine.argmin())
            self.faulty_reward(values.item(row), f" in row {row}")
            values = np.where(fine, values, np.nan)
        if not self.enabled:
            self.lose_rewards("disabled", int(values.any()))
        if replace:
            self.cumulative_reward -= self._reward
            self._reward[:] = 0
        self._reward += values
        self.cumulative_reward += values

    def ask(self) -> None:
        self.wants_decision = False
        steps = self._steps(slice(None), interrupted=False)
        self._open[:] = True
        if spans := self.spec.actions.spans:
            self.actor.mask_actions(steps.action_mask)
            for branch, (start, end) in enumerate(spans):
                if not (left := steps.action_mask[:, start:end].any(axis=1)).all():
                    raise fully_masked(f"Row {left.argmin()} of {self.label}", branch)
        if self.desk:
            self.desk.asking_batches.append((steps, self._receive))
        else:
            self.home()._stepper.policies.heuristics.append(self._use_heuristic)

    def act(self) -> None:
        if self.wants_action:
            self.wants_action = False
            self.actor.on_action_received(self._actions)
        if self.actor.max_step and self.enabled:
            self.finish(self.step_count >= self.actor.max_step, interrupted=True)

    def finish(self, which: Any, *, interrupted: bool) -> None:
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
            self._close(rows, interrupted)
            self._begin(rows)

    def retire(self) -> None:
        if self._open.any():
            self.check_can_end()
            self._close(self._all, interrupted=False)

    def abandon(self) -> None:
        self._forget(self._all)

    def restart(self) -> None:
        self._begin(self._all.copy())

    def _begin(self, rows: Ints) -> None:
        self.step_count[rows] = 0
        # New arrays, because the game may still be using those that it was given.
        self._actions = Actions(self._actions[0].copy(), self._actions[1].copy())
        self._actions.continuous[rows], self._actions.discrete[rows] = 0, 0
        self.guarded("on_episode_begin", self.actor.on_episode_begin, rows)

    def _close(self, rows: Ints, interrupted: bool) -> None:
        self.count_episodes(len(rows))
        undecided = rows[~self._open[rows]]
        self.lose_rewards("undecided", int(np.count_nonzero(self._reward[undecided])))
        if len(seen := rows[self._open[rows]]):
            steps = self._steps(seen, interrupted=interrupted)
            if self.desk:
                self.desk.ended_batches.append(steps)
        self._forget(rows)

    def _forget(self, rows: Ints) -> None:
        self._open[rows] = False
        self.cumulative_reward[rows] = self._reward[rows] = self._frames[rows] = 0

    def _steps(self, rows: Ints | slice, *, interrupted: bool) -> Steps:
        obs = self.guarded("collect_observations", self._observe, rows)
        reward = self._reward[rows].astype(np.float32)
        self._reward[rows] = 0
        agents = (self.id + self._all[rows]).astype(np.int32)
        return Steps.plain(self.spec, agents, (obs,), reward, np.full(len(agents), interrupted))

    def _observe(self, rows: Ints | slice) -> Floats:
        name, (size,) = self._vector.name, self._vector.shape
        given = np.asarray(self.actor.collect_observations())
        if given.ndim != 2 or len(given) != self.size:
            raise SensorError(
                f"sensor '{name}' was given the shape {given.shape}. "
                f"Return {(self.size, size)} from collect_observations."
            )
        if given.shape[1] != size:
            raise wrong_count(name, given.shape[1], size)
        with np.errstate(over="ignore"):
            obs: Floats = given[rows].astype(np.float32)
        if not (self.screened or np.isfinite(obs).all()):
            row, column = np.argwhere(~np.isfinite(obs))[0].tolist()
            raise not_finite(name, obs[row, column], [self._all[rows].item(row), column])
        if self.behavior.stacks > 1:
            self._frames[rows] = obs = np.concatenate([self._frames[rows, size:], obs], axis=1)
        return obs

    def _zeros(self) -> Actions:
        continuous, branches = self.behavior.continuous, len(self.behavior.branches)
        return Actions(np.zeros((self.size, continuous)), np.zeros((self.size, branches), np.int64))

    def _receive(self, actions: Actions) -> None:
        self._actions = actions

    def _use_heuristic(self) -> None:
        if self.enabled:
            self._actions = self.by_heuristic()

    @property
    def has_heuristic(self) -> bool:
        return type(self.actor).heuristic is not AgentBatch.heuristic

    def by_heuristic(self) -> Actions:
        actions = self._zeros()
        returned = self.actor.heuristic(actions)  # type: ignore[func-returns-value]
        check_heuristic(self.label, returned, actions, self.spec.actions)
        return actions
