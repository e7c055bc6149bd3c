"""`Agent`, the class that a game's agents derive from, and the way one steps through episodes."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tiltyard.core import limits
from tiltyard.core.constants import FLOAT32_MAX
from tiltyard.core.specs import ActionSpec, BehaviorSpec
from tiltyard.core.steps import Actions
from tiltyard.game.actuators import ActionMask, Actuator, ActuatorManager
from tiltyard.game.base_agent import BaseAgent, BaseAgentImpl
from tiltyard.game.behavior import EVERY_STEP, Behavior, DecisionRequester
from tiltyard.game.policies import AgentInfo, as_steps
from tiltyard.game.recorder import DemoRecorder
from tiltyard.game.reward_terms import RewardTerms
from tiltyard.game.sensors.base import Sensor, checked_array, in_input_order, specs_of, stacked
from tiltyard.game.sensors.rays import RaySensor
from tiltyard.game.sensors.vector import AttributeSensor, NoVector, VectorSensor
from tiltyard.game.utils import zero_actions

if TYPE_CHECKING:
    from tiltyard.game.group import AgentGroup


class Agent(BaseAgent):
    """One agent. Override the methods that you need, then call `academy.add(MyAgent(behavior))`.

    By default it decides in every step. With `requester=None` it decides only after
    `request_decision()`. An episode is interrupted after `max_step` steps of the Academy, and 0
    means no limit.
    """

    observable: ClassVar[Sequence[str]] = ()
    """The names of attributes or properties to observe. Each becomes a sensor."""

    _impl: "AgentImpl"

    def __init__(
        self,
        behavior: Behavior,
        *,
        sensors: Sequence[Sensor] = (),
        actuators: Sequence[Actuator] = (),
        requester: DecisionRequester | None = EVERY_STEP,
        max_step: int = 0,
        recorder: DemoRecorder | None = None,
    ) -> None:
        super().__init__(requester, max_step)
        self.sensors = list(sensors)
        self.actuators = list(actuators)
        self.recorder = recorder
        self._impl = AgentImpl(self, behavior)

    def on_episode_begin(self) -> None:
        """Override this to put the agent and its area in their start state."""

    def collect_observations(self, sensor: VectorSensor) -> None:
        """Override this to add `behavior.observations` numbers to `sensor`.

        Fill your other vector sensors and buffer sensors here too.
        """

    def mask_actions(self, mask: ActionMask) -> None:
        """Override this to forbid discrete actions for the next decision."""

    def on_action_received(self, actions: Actions) -> None:
        """Override this to act and to give rewards.

        `actions.continuous` is [continuous] within [-1, 1], and `actions.discrete` is [branches].
        """

    def add_reward(self, reward: float, name: str | None = None) -> None:
        """Add to the reward for the last decision. The trainer shows the share of each `name`."""
        self._impl.add_reward(reward, name)

    def set_reward(self, reward: float, name: str | None = None) -> None:
        """Replace all reward that was added since the agent last observed."""
        self._impl.set_reward(reward, name)

    def end_episode(self) -> None:
        """End an episode that is won or lost. The agent observes once more, and begins anew."""
        self._impl.end_episode(interrupted=False)
        self._impl.begin_episode()

    def interrupt_episode(self) -> None:
        """End an episode that ran out of time. The trainer still estimates the later rewards."""
        self._impl.end_episode(interrupted=True)
        self._impl.begin_episode()

    @property
    def id(self) -> int:
        """It is unique within the Academy, and new each time that the agent is enabled."""
        return self._impl.id

    @property
    def step_count(self) -> int:
        """The steps of the Academy in this episode."""
        return self._impl.step_count

    @property
    def completed_episodes(self) -> int:
        """How many episodes have ended or were interrupted."""
        return self._impl.completed_episodes

    @property
    def cumulative_reward(self) -> float:
        """The reward so far in this episode, without the group reward."""
        return self._impl.cumulative_reward

    @property
    def last_return(self) -> float | None:
        """The cumulative reward of the last completed episode."""
        return self._impl.last_return

    @property
    def group(self) -> "AgentGroup | None":
        """The group that the agent is in, if any."""
        return self._impl.group

    @property
    def last_actions(self) -> Actions:
        """The actions of the agent and its actuators. They are zeros until the first decision."""
        return self._impl.actions

    @property
    def last_observations(self) -> dict[str, NDArray[Any]]:
        """What each sensor last observed, by its name, in the order of the model's inputs."""
        if self._impl.added_to:
            self.academy._policies.rays.cast()
        pairs = zip(self._impl.sensors, self._impl.observations, strict=False)
        return {sensor.name: np.array(values) for sensor, values in pairs}


class AgentImpl(BaseAgentImpl):
    """The state of one `Agent`."""

    agent: Agent
    step_count: int

    def __init__(self, agent: Agent, behavior: Behavior) -> None:
        super().__init__(agent, behavior)
        self.step_count = self.completed_episodes = 0
        self.cumulative_reward = 0.0
        self.reward = self.group_reward = 0.0  # since the last observation
        self.terms, self.group_terms = RewardTerms(), RewardTerms()
        self.last_return: float | None = None
        self.group: AgentGroup | None = None
        self.actions = zero_actions(ActionSpec())
        self.sensors: list[Sensor] = []
        self.observations: list[Any] = []
        self._has_decided = False  # in this episode, so the policy waits for its end
        self._episodes_begun = 0

    @property
    def has_heuristic(self) -> bool:
        return super().has_heuristic or bool(self.agent.actuators)

    def build_spec(self) -> None:
        agent, behavior = self.agent, self.behavior
        sensors = list(agent.sensors)
        sensors += [AttributeSensor(self.label, agent, name) for name in agent.observable]
        self._vector = VectorSensor(behavior.observations) if behavior.observations else NoVector()
        if behavior.observations:
            sensors.append(stacked(self._vector, behavior.stacks))
        self.sensors = in_input_order(self.label, sensors)
        self._actuators = ActuatorManager(self.label, agent)
        self.spec = BehaviorSpec(specs_of(self.sensors), self._actuators.spec)
        self.actions = zero_actions(self.spec.actions)
        limits.check_spec(behavior.name, self.spec)
        self._full_mask = [True] * self.spec.actions.choices

    def add_reward(self, reward: float, name: str | None) -> None:
        reward = float(reward)
        if not -FLOAT32_MAX < reward < FLOAT32_MAX:
            reward = self.non_finite_reward(reward)
        if reward and not self.enabled:
            self.count_discarded_rewards("disabled")
        if name is not None:
            self.terms.add(name, reward)
        self.reward += reward
        self.cumulative_reward += reward

    def set_reward(self, reward: float, name: str | None) -> None:
        replaced = self.reward
        self.terms.pending.clear()
        self.add_reward(reward, name)
        self.reward = float(reward)
        self.cumulative_reward -= replaced

    def begin_episode(self) -> None:
        self.step_count = 0
        self.actions = zero_actions(self.spec.actions)
        self._episodes_begun += 1
        self.run_callback("on_episode_begin", self.agent.on_episode_begin)

    def send_observations(self) -> None:
        self.wants_decision = False
        info = self._agent_info(done=False, interrupted=False)
        self.policy.request(self, info)

    def by_heuristic(self) -> Actions:
        return self._actuators.heuristic()

    def act(self) -> None:
        if self.wants_action:
            self.wants_action = False
            if self._actuators.only is not None:
                self._actuators.only.on_action_received(self.actions)
            else:
                episode = self._episodes_begun
                for part in self._actuators.parts:
                    if self.enabled and self._episodes_begun == episode:  # no part has ended it
                        part.actuator.on_action_received(part.slice_of(self.actions))
        if 0 < self.agent.max_step <= self.step_count and self.enabled:
            self.agent.interrupt_episode()

    def end_episode(self, *, interrupted: bool) -> None:
        self.check_can_end()
        self.completed_episodes += 1
        self.last_return = self.cumulative_reward
        self._send_terminal(interrupted=interrupted)
        self.wants_decision = self.wants_action = False

    def leave_policy(self) -> None:
        if self._has_decided:
            self.check_can_end()
            self._send_terminal(interrupted=False)

    def disable(self) -> None:
        if self.enabled and not self._has_decided:
            self._send_terminal(interrupted=False)
        super().disable()  # first, so that the terminal step still has the group
        self._clear_episode()
        if self.group:
            self.group.remove(self.agent)

    def drop_episode(self) -> None:
        if self._has_decided and self.agent.recorder:  # or the file would join two episodes
            self._agent_info(done=True, interrupted=True)
        self._clear_episode()

    def _send_terminal(self, *, interrupted: bool) -> None:
        self.count_episodes(1)
        if self._has_decided:  # an episode without a decision has nothing to teach
            info = self._agent_info(done=True, interrupted=interrupted)
            self.policy.end_episode(info)
            self.send_terms(self.terms.sums, self.group_terms.sums)
        elif self.reward or self.group_reward:
            self.count_discarded_rewards("no decision")
        self._clear_episode()

    def _clear_episode(self) -> None:
        self._has_decided = False
        self.cumulative_reward = self.group_reward = self.reward = 0.0
        self.terms.clear()
        self.group_terms.clear()
        for sensor in self.sensors:
            sensor.reset()

    def _agent_info(self, *, done: bool, interrupted: bool) -> AgentInfo:
        """Observe, and take the rewards that were given since the last observation."""
        self.run_callback("collect_observations", self._observe)
        mask = self._actuators.action_mask() if self._full_mask and not done else self._full_mask
        group = self.group._id if self.group else 0
        info = AgentInfo(
            self.id, self.observations, self.reward, mask, interrupted, group, self.group_reward
        )
        if recorder := self.agent.recorder:
            self.academy._policies.rays.cast()
            record = as_steps(self.spec, [info])
            recorder._write(self, record, self.actions, first=not self._has_decided, done=done)
        self.reward = self.group_reward = 0.0
        if self.terms.pending:
            self.terms.settle()
        if self.group_terms.pending:
            self.group_terms.settle()
        self._has_decided = not done
        return info

    def _observe(self) -> None:
        for sensor in self.sensors:
            sensor.clear()
        self.agent.collect_observations(self._vector)
        observations = []
        for sensor in self.sensors:
            if isinstance(sensor, RaySensor):
                later = np.empty(sensor.shape, np.float32)
                if sensor._observe_later(self.academy._policies.rays, later):
                    observations.append(later)
                    continue
            values: Any = sensor.observe()
            # The common case stays a list, and becomes one array with those of all other agents.
            if not (sensor is self._vector and math.hypot(*values) < FLOAT32_MAX):
                values = checked_array(sensor, values, allow_non_finite=self.allows_non_finite)
            observations.append(values)
        self.observations = observations
