"""One agent's way through its episodes."""

import math
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.core import limits
from tiltyard.core.constants import FLOAT32_MAX
from tiltyard.core.errors import AgentError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions
from tiltyard.game.actuators import Actuation
from tiltyard.game.behavior import Behavior
from tiltyard.game.member import Member
from tiltyard.game.policies import Record
from tiltyard.game.rules import unity_order
from tiltyard.game.sensors.base import Sensor, StackingSensor, checked
from tiltyard.game.sensors.values import AttributeSensor, NoVector, VectorSensor

if TYPE_CHECKING:
    from tiltyard.game.agent import Agent
    from tiltyard.game.group import AgentGroup


class Lifecycle(Member):
    actor: "Agent"
    size = 1
    step_count: int

    def __init__(self, actor: "Agent", behavior: Behavior) -> None:
        super().__init__(actor, behavior)
        self.step_count = self.completed_episodes = 0
        self.cumulative_reward = self.group_reward = self._reward = 0.0
        self.last_return: float | None = None
        self.group: AgentGroup | None = None
        self.actions = Actions(np.zeros(0), np.zeros(0, np.int64))
        self._sensors: list[Sensor] = []
        self._observed: list[Any] = []
        self._open = False  # the policy has seen this episode, and not its end
        self._beginnings = 0

    def build(self) -> None:
        agent, behavior = self.actor, self.behavior
        self._vector = VectorSensor(behavior.observations) if behavior.observations else NoVector()
        sensors = [
            *agent.sensors,
            *(AttributeSensor(self.label, agent, a) for a in agent.observable),
        ]
        if behavior.observations:
            stacked = behavior.stacks > 1
            sensors.append(
                StackingSensor(self._vector, behavior.stacks) if stacked else self._vector
            )
        for name, uses in Counter(sensor.name for sensor in sensors).items():
            if uses > 1:
                raise AgentError(
                    f"{self.label} has {uses} sensors named '{name}'. Give each its own name=."
                )
        self._sensors = sorted(sensors, key=lambda sensor: unity_order(sensor.name))
        own = ActionSpec(behavior.continuous, tuple(behavior.branches))
        self._actuation = Actuation(self.label, agent, own, agent.actuators)
        specs = tuple(ObservationSpec(s.shape, s.name, s.goal, s.png) for s in self._sensors)
        self.spec, self.actions = BehaviorSpec(specs, self._actuation.spec), self._actuation.zeros()
        limits.check_spec(behavior.name, self.spec)
        self._full_mask = [True] * self.spec.actions.choices

    def add_reward(self, reward: float) -> None:
        if not -FLOAT32_MAX < (reward := float(reward)) < FLOAT32_MAX:
            reward = self.faulty_reward(reward)
        if reward and not self.enabled:
            self.lose_rewards("disabled")
        self._reward += reward
        self.cumulative_reward += reward

    def set_reward(self, reward: float) -> None:
        earlier = self._reward
        self.add_reward(reward)
        self._reward, self.cumulative_reward = float(reward), self.cumulative_reward - earlier

    def ask(self) -> None:
        self.wants_decision = False
        record = self._record(done=False, interrupted=False)
        if self.desk:
            self.desk.asking.append((record, self._receive))
        else:
            self.home()._stepper.policies.heuristics.append(self._use_heuristic)

    def act(self) -> None:
        wanted, self.wants_action, episode = self.wants_action, False, self._beginnings
        if wanted and (only := self._actuation.only_part) is not None:
            only.on_action_received(self.actions)
        elif wanted:
            for part, actions in self._actuation.shares(self.actions):
                if self.enabled and self._beginnings == episode:  # no part has ended it
                    part.on_action_received(actions)
        if 0 < self.actor.max_step <= self.step_count and self.enabled:
            self.actor.interrupt_episode()

    def finish(self, *, interrupted: bool) -> None:
        self.check_can_end()
        self.completed_episodes, self.last_return = (
            self.completed_episodes + 1,
            self.cumulative_reward,
        )
        self._close_episode(interrupted)
        self.wants_decision = self.wants_action = False

    def retire(self) -> None:
        if self._open:
            self.check_can_end()
            self._close_episode(interrupted=False)

    def disable(self) -> None:
        if self.enabled and not self._open:
            self._close_episode(interrupted=False)
        super().disable()  # first, so that the last record still has the group
        self._forget_episode()
        if self.group:
            self.group.remove(self.actor)

    def abandon(self) -> None:
        if self._open and self.actor.recorder:  # or the file would join two episodes
            self._record(done=True, interrupted=True)
        self._forget_episode()

    def restart(self) -> None:
        self.step_count, self.actions = 0, self._actuation.zeros()
        self._beginnings += 1
        self.guarded("on_episode_begin", self.actor.on_episode_begin)

    def last_observations(self) -> dict[str, NDArray[Any]]:
        return {s.name: np.array(v) for s, v in zip(self._sensors, self._observed, strict=False)}

    def _close_episode(self, interrupted: bool) -> None:
        self.count_episodes(1)
        if self._open:  # an episode without a decision has nothing to teach
            record = self._record(done=True, interrupted=interrupted)
            if self.desk:
                self.desk.ended.append(record)
        elif self._reward or self.group_reward:
            self.lose_rewards("undecided")
        self._forget_episode()

    def _forget_episode(self) -> None:
        self._open = False
        self.cumulative_reward = self.group_reward = self._reward = 0.0
        for sensor in self._sensors:
            sensor.reset()

    def _record(self, *, done: bool, interrupted: bool) -> Record:
        self.guarded("collect_observations", self._observe)
        action_mask = (
            self._full_mask if done or not self._full_mask else self._actuation.action_mask()
        )
        group = self.group._id if self.group else 0
        record = Record(
            self.id,
            self._observed,
            self._reward,
            action_mask,
            interrupted,
            group,
            self.group_reward,
        )
        if recorder := self.actor.recorder:
            recorder._write(self, record, first=not self._open, done=done)
        self._reward = self.group_reward = 0.0
        self._open = not done
        return record

    def _observe(self) -> None:
        for sensor in self._sensors:
            sensor.clear()
        self.actor.collect_observations(self._vector)
        observed = []
        for sensor in self._sensors:
            values: Any = sensor.observe()
            # The common case stays a list, and becomes an array together with all other agents'.
            fine = sensor is self._vector and math.hypot(*values) < FLOAT32_MAX
            observed.append(values if fine else checked(sensor, values, not self.screened))
        self._observed = observed

    def _receive(self, actions: Actions) -> None:
        self.actions = actions

    def _use_heuristic(self) -> None:
        if self.enabled:
            self.actions = self.by_heuristic()

    @property
    def has_heuristic(self) -> bool:
        from tiltyard.game.agent import Agent  # which imports this module

        return type(self.actor).heuristic is not Agent.heuristic or bool(self.actor.actuators)

    def by_heuristic(self) -> Actions:
        return self._actuation.heuristic()
