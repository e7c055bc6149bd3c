"""What `Agent` and `AgentBatch` have in common.

Each is made of two objects. The user subclasses the public one. The Academy steps its `_impl`,
which holds the state, so that no attribute of the user's subclass can overwrite that state.
"""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tiltyard.core.errors import AgentError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Actions
from tiltyard.game.behavior import Behavior, DecisionRequester
from tiltyard.game.sensors.base import SensorError
from tiltyard.game.usage_warnings import DiscardCause
from tiltyard.game.utils import check_int

if TYPE_CHECKING:
    from tiltyard.game.academy import Academy


class BaseAgent:
    """The public methods that are the same for one agent and for a batch of agents."""

    _impl: "BaseAgentImpl"

    def __init__(self, requester: DecisionRequester | None, max_step: int) -> None:
        self.requester = requester
        self.max_step = check_int(type(self).__name__, "max_step", max_step, 0)

    def initialize(self) -> None:
        """Override this to set the agent up. It runs each time that the agent is enabled.

        You can use `self.academy` here, and you can still change the sensors and actuators.
        """

    def heuristic(self, actions: Actions) -> None:
        """Override this to decide without a trainer or a model.

        Write into `actions.continuous` and `actions.discrete`, which start as zeros.
        """
        self.academy._warnings.no_heuristic(self.behavior.name, self._impl.label)

    @property
    def behavior(self) -> Behavior:
        """The current behavior. Use `set_behavior` to change it."""
        return self._impl.behavior

    @property
    def academy(self) -> "Academy":
        """The Academy that the agent was added to."""
        return self._impl.academy

    @property
    def enabled(self) -> bool:
        """Whether the Academy steps this agent."""
        return self._impl.enabled

    def enable(self) -> None:
        """Take part again, with a new id. If it was never added, it joins `Academy.instance()`."""
        from tiltyard.game.academy import Academy  # which imports this module

        self._impl.enable(self._impl.added_to or Academy.instance())

    def disable(self) -> None:
        """End the episode and do not begin a new one, as when the agent dies or leaves."""
        self._impl.disable()

    def request_decision(self) -> None:
        """Observe, decide and act in the next step of the Academy."""
        self._impl.wants_decision = self._impl.wants_action = True

    def request_action(self) -> None:
        """Repeat the last action in the next step of the Academy."""
        self._impl.wants_action = True

    def set_behavior(self, behavior: Behavior) -> None:
        """Change the name, team, policy or model. Only the old policy sees the episode end."""
        self._impl.set_behavior(behavior)

    def set_model(self, model: str | os.PathLike[str] | None, *, name: str | None = None) -> None:
        """Change the model, and the name of the behavior if `name` is given."""
        self.set_behavior(replace(self.behavior, model=model, name=name or self.behavior.name))


class BaseAgentImpl(ABC):
    """The state of one agent or one batch, and the methods with which the Academy steps it."""

    size = 1  # the number of agents, whose ids count up from `id`
    step_count: Any  # in this episode: an int, or in a batch [size]
    spec: BehaviorSpec
    actions: Actions  # the last decision

    def __init__(self, agent: BaseAgent, behavior: Behavior) -> None:
        if not isinstance(behavior, Behavior):
            raise AgentError(f"{type(agent).__name__} needs a Behavior, not {behavior!r}.")
        self.agent = agent
        self.behavior = behavior
        self.added_to: Academy | None = None
        self.id = -1
        self.enabled = self.wants_decision = self.wants_action = False
        self._callback: str | None = None  # one that is running, and may not end the episode

    @abstractmethod
    def build_spec(self) -> None:
        """Fix the sensors and actuators, and set `spec`."""

    @abstractmethod
    def begin_episode(self) -> None:
        """Reset the step count and the actions, and call `on_episode_begin`."""

    @abstractmethod
    def send_observations(self) -> None:
        """Observe, and request a decision from the policy."""

    @abstractmethod
    def by_heuristic(self) -> Actions:
        """Call the user's heuristic, and check what it chose."""

    @abstractmethod
    def act(self) -> None:
        """Act if that was requested, then apply `max_step`."""

    @abstractmethod
    def leave_policy(self) -> None:
        """Tell the policy that the episode is over, without beginning a new one."""

    @abstractmethod
    def drop_episode(self) -> None:
        """Drop the episode without telling the policy, for a reset."""

    @property
    def label(self) -> str:
        """How messages name this agent."""
        number = f" {self.id}" if self.id >= 0 else ""
        return f"{type(self.agent).__name__}{number} (behavior '{self.behavior.name}')"

    @property
    def academy(self) -> "Academy":
        if self.added_to is None:
            raise AgentError(f"{self.label} is in no Academy yet. Call academy.add(agent) first.")
        return self.added_to

    @property
    def has_heuristic(self) -> bool:
        return type(self.agent).heuristic is not BaseAgent.heuristic

    @property
    def allows_non_finite(self) -> bool:
        """Whether NaN and infinity go to a trainer in this process, which drops the episode."""
        in_process = self.added_to is not None and self.added_to._in_process
        return in_process and self.behavior.policy == "default"

    def enable(self, academy: "Academy") -> None:
        if self.enabled:
            if academy is not self.added_to:
                raise AgentError(f"{self.label} is in another Academy. Disable it first.")
            return
        self.added_to = academy
        academy._check_open()
        registry = academy._registry
        self.id = registry.next_id
        registry.next_id += self.size
        self.agent.initialize()
        self.build_spec()
        registry.check_limits(self)
        self.select_policy()
        registry.add(self)
        if academy._started:
            self.begin_episode()

    def disable(self) -> None:
        if self.enabled:
            self.leave_policy()
            self.wants_decision = self.wants_action = False
            self.academy._registry.remove(self)

    def select_policy(self) -> None:
        self.policy = self.academy._policies.select(self.label, self.behavior, self.spec)

    def set_behavior(self, behavior: Behavior) -> None:
        fixed = ("observations", "stacks", "continuous", "branches")
        if any(getattr(behavior, name) != getattr(self.behavior, name) for name in fixed):
            raise AgentError(f"{self.label} cannot change its observations or actions.")
        if self.enabled and behavior != self.behavior:
            # Select first, so that a model that does not fit changes nothing.
            policy = self.academy._policies.select(self.label, behavior, self.spec)
            self.leave_policy()
            self.policy = policy
        self.behavior = behavior

    def begin_step(self, step: int) -> None:
        """Count the step, and run the decision requester."""
        self.step_count += 1
        if requester := self.agent.requester:
            if requester.should_request_decision(step):
                self.wants_decision = self.wants_action = True
            elif requester.should_request_action(step):
                self.wants_action = True

    def check_can_end(self) -> None:
        if not self.enabled:
            raise AgentError(f"{self.label} is not enabled, so it has no episode to end.")
        if self._callback:
            raise AgentError(
                f"{self.label} ends its episode from inside {self._callback}, which would call "
                "that again. End it in on_action_received, or between steps."
            )

    def run_callback(self, name: str, callback: Callable[..., Any], *arguments: Any) -> Any:
        """Run user code that may not end the episode, and add the label to a sensor's error."""
        outer = self._callback
        self._callback = name
        try:
            return callback(*arguments)
        except SensorError as error:
            raise AgentError(f"{self.label}: {error}") from error
        finally:
            self._callback = outer

    def non_finite_reward(self, value: float, where: str = "") -> float:
        """Returns what to send for a reward that is not a finite float32, or raises an error."""
        if self.allows_non_finite:
            return value * math.inf
        raise AgentError(
            f"{self.label} was given the reward {value}{where}. Rewards must be finite: "
            "look for a division by zero."
        )

    def send_terms(self, own: Mapping[str, float], of_group: Mapping[str, float]) -> None:
        """The named rewards of one episode that has ended, if the trainer has seen it."""
        academy = self.academy
        if academy.connected and self.behavior.policy == "default":
            sums = {**own, **{name: own.get(name, 0) + x for name, x in of_group.items()}}
            academy._terms.send(self.behavior.full_name, sums)

    def count_episodes(self, count: int) -> None:
        self.academy._warnings.episodes[self.behavior.name] += count

    def count_discarded_rewards(self, cause: DiscardCause, count: int = 1) -> None:
        """Count rewards that the trainer will never see. This matters only during training."""
        academy = self.added_to
        if count and academy and academy.connected and self.behavior.policy == "default":
            academy._warnings.discard_rewards(self.behavior.name, cause, count)
