"""What a single agent and a batch of them have in common.

Each comes in two halves. The actor is the user's subclass. The member is the state that the
Academy steps, kept apart so that no attribute of the user's can collide with it.
"""

import logging
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tiltyard.core.errors import AgentError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Actions
from tiltyard.game.behavior import Behavior, DecisionRequester
from tiltyard.game.policies import Desk, wire_name
from tiltyard.game.rules import whole
from tiltyard.game.sensors.base import SensorError
from tiltyard.game.unused import Loss

if TYPE_CHECKING:
    from tiltyard.game.academy import Academy

log = logging.getLogger(__name__)


class Actor:
    _member: "Member"

    def __init__(self, requester: DecisionRequester | None, max_step: int) -> None:
        self.requester = requester
        self.max_step = whole(type(self).__name__, "max_step", max_step, 0)

    @property
    def behavior(self) -> Behavior:
        return self._member.behavior

    @property
    def academy(self) -> "Academy":
        return self._member.home()

    @property
    def enabled(self) -> bool:
        return self._member.enabled

    def enable(self) -> None:
        """Take part again, under a new id. One that was never added joins `Academy.instance()`."""
        from tiltyard.game.academy import Academy  # which imports this module

        self._member.enable(self._member.academy or Academy.instance())

    def disable(self) -> None:
        """End the episode and begin no other, as when dying or leaving the game."""
        self._member.disable()

    def request_decision(self) -> None:
        """Observe, decide and act in the Academy's coming step."""
        self._member.wants_decision = self._member.wants_action = True

    def request_action(self) -> None:
        """Act again with the last decision."""
        self._member.wants_action = True

    def set_behavior(self, behavior: Behavior) -> None:
        """Change name, team, policy or model. Only the old policy sees the episode end."""
        self._member.change(behavior)

    def set_model(self, model: str | os.PathLike[str] | None, *, name: str | None = None) -> None:
        """`set_behavior` with another model, and perhaps another name."""
        self.set_behavior(replace(self.behavior, model=model, name=name or self.behavior.name))

    def initialize(self) -> None:
        """Called on being enabled, when `academy` is there and before the sensors are fixed."""


class Member(ABC):
    def __init__(self, actor: Actor, behavior: Behavior) -> None:
        if not isinstance(behavior, Behavior):
            raise AgentError(f"{type(actor).__name__} needs a Behavior, not {behavior!r}.")
        self.actor, self.behavior = actor, behavior
        self.academy: Academy | None = None
        self.enabled = self.wants_decision = self.wants_action = False
        self.id = -1
        self.desk: Desk | None = None
        self._inside: str | None = None  # the callback that is running, of those that cannot nest

    @property
    def label(self) -> str:
        number = f" {self.id}" if self.id >= 0 else ""
        return f"{type(self.actor).__name__}{number} (behavior '{self.behavior.name}')"

    def home(self) -> "Academy":
        if self.academy is None:
            raise AgentError(f"{self.label} is in no Academy yet. Call academy.add(agent) first.")
        return self.academy

    def enable(self, academy: "Academy") -> None:
        if self.enabled:
            if academy is not self.academy:
                raise AgentError(f"{self.label} is in another Academy. Disable it first.")
            return
        self.academy, stepper = academy, academy._stepper
        self.id = stepper.new_ids(self.size)
        self.actor.initialize()
        self.build()
        stepper.population.check(wire_name(self.behavior), self.spec, self.size)
        self.bind()
        self.enabled = True
        stepper.join(self)
        if stepper.started:
            self.restart()

    def disable(self) -> None:
        if self.enabled:
            self.retire()
            self.enabled = self.wants_decision = self.wants_action = False
            self.home()._stepper.leave(self)

    def change(self, behavior: Behavior) -> None:
        old = self.behavior
        sizes = [(b.observations, b.stacks, b.continuous, b.branches) for b in (old, behavior)]
        if sizes[0] != sizes[1]:
            raise AgentError(f"{self.label} cannot change its observations or actions.")
        if self.enabled and behavior != old:
            # The new desk first, so that a model that does not fit changes nothing.
            desk = self.home()._stepper.policies.desk(self.label, behavior, self.spec)
            self.retire()
            self.desk = desk
        self.behavior = behavior

    def bind(self) -> None:
        self.desk = self.home()._stepper.policies.desk(self.label, self.behavior, self.spec)

    def begin_step(self, step: int) -> None:
        self.step_count += 1
        if requester := self.actor.requester:
            if requester.should_request_decision(step):
                self.wants_decision = self.wants_action = True
            elif requester.should_request_action(step):
                self.wants_action = True

    def check_can_end(self) -> None:
        if not self.enabled:
            raise AgentError(f"{self.label} is not enabled, so it has no episode to end.")
        if self._inside:
            raise AgentError(
                f"{self.label} ends its episode from inside {self._inside}, which would call that "
                "again. End it in on_action_received, or between steps."
            )

    def guarded(self, name: str, callback: Callable[..., Any], *arguments: Any) -> Any:
        outer, self._inside = self._inside, name
        try:
            return callback(*arguments)
        except SensorError as error:
            raise AgentError(f"{self.label}: {error}") from error
        finally:
            self._inside = outer

    @property
    def screened(self) -> bool:
        """Whether a number that is not finite goes to our trainer, which drops only the episode."""
        return bool(self.academy and self.academy._driven) and self.behavior.policy == "default"

    def faulty_reward(self, value: float, where: str = "") -> float:
        """What to pass on of a reward that is not finite as a float32."""
        if self.screened:
            return value * math.inf
        raise AgentError(
            f"{self.label} was given the reward {value}{where}. Rewards must be finite: "
            "look for a division by zero."
        )

    def count_episodes(self, count: int) -> None:
        self.home()._stepper.unused.episodes[self.behavior.name] += count

    def lose_rewards(self, loss: Loss, count: int = 1) -> None:
        """Counts rewards that no record will carry. That matters only to an agent in training."""
        if count and self.academy and self.academy.connected and self.behavior.policy == "default":
            self.academy._stepper.unused.lose_rewards(self.behavior.name, loss, count)

    def warn_of_no_heuristic(self) -> None:
        warned = self.home()._stepper.without_heuristic
        if self.behavior.name not in warned:
            warned.add(self.behavior.name)
            log.warning("%s has no trainer, model or heuristic. Its actions are zero.", self.label)

    size: int
    step_count: Any  # of the episode; in a batch, of each
    spec: BehaviorSpec

    @abstractmethod
    def build(self) -> None:
        """Fix the sensors and actuators, and so `spec`."""

    @abstractmethod
    def ask(self) -> None:
        """Observe, and put the question to the policy."""

    @property
    @abstractmethod
    def has_heuristic(self) -> bool: ...

    @abstractmethod
    def by_heuristic(self) -> Actions: ...

    @abstractmethod
    def act(self) -> None:
        """Act if that was requested, then apply `max_step`."""

    @abstractmethod
    def retire(self) -> None:
        """Tell the policy that the episode is over, without counting it or beginning another."""

    @abstractmethod
    def abandon(self) -> None:
        """Drop the episode without telling the policy, for a reset."""

    @abstractmethod
    def restart(self) -> None:
        """Begin an episode."""
