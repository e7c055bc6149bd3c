"""`Behavior` and `DecisionRequester`: Unity's Behavior Parameters and Decision Requester."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, get_args

from tiltyard.core import limits
from tiltyard.core.errors import AgentError, listing
from tiltyard.game.actuators import checked_action_spec
from tiltyard.game.utils import check_int

BehaviorType = Literal["default", "model", "heuristic"]


@dataclass(frozen=True)
class Behavior:
    """What a kind of agent observes and does, and who decides for it.

    All agents with the same behavior name need the same sensors and actions.
    """

    name: str
    _: KW_ONLY
    observations: int = 0
    """How many numbers `collect_observations` adds."""
    stacks: int = 1
    """How many of the latest observation vectors the policy sees."""
    continuous: int = 0
    """The number of continuous actions. Each is within [-1, 1]."""
    branches: Sequence[int] = ()
    """The number of choices in each discrete branch."""
    team: int = 0
    """The team id, for self-play."""
    policy: BehaviorType = "default"
    """By default the trainer if there is one, then `model` if it is set, then the heuristic."""
    model: str | os.PathLike[str] | None = None
    """The path of an .onnx file."""
    deterministic: bool = False
    """Whether the model always takes its most likely action."""

    def __post_init__(self) -> None:
        owner = f"Behavior {self.name!r}"
        if not isinstance(self.name, str) or not self.name.strip() or "?" in self.name:
            raise AgentError(f"{owner}: the name must be some text without a question mark.")
        for name, minimum in [("observations", 0), ("stacks", 1), ("team", 0)]:
            object.__setattr__(self, name, check_int(owner, name, getattr(self, name), minimum))
        limits.check_shapes(owner, [(self.observations * self.stacks,)])
        actions = checked_action_spec(owner, self.continuous, self.branches)
        object.__setattr__(self, "branches", actions.branches)
        if self.policy not in get_args(BehaviorType):
            raise AgentError(f"{owner}: policy is one of {listing(get_args(BehaviorType))}.")
        if self.policy == "model" and self.model is None:
            raise AgentError(f"{owner}: policy 'model' needs model=, the path of an .onnx file.")

    @property
    def full_name(self) -> str:
        """The name and the team, as a trainer sees them: `Walker?team=0`."""
        return f"{self.name}?team={self.team}"


@dataclass(frozen=True)
class DecisionRequester:
    """Asks for a decision every `period` steps of the Academy, first at step `offset`.

    The count does not restart with an episode, so agents keep deciding in the same steps.
    """

    period: int = 1
    _: KW_ONLY
    offset: int = 0
    repeat_actions: bool = True
    """Whether the agent repeats its last action in the steps between decisions."""

    def __post_init__(self) -> None:
        period = check_int("DecisionRequester", "period", self.period, 1)
        if check_int("DecisionRequester", "offset", self.offset, 0) >= period:
            raise AgentError(f"DecisionRequester: offset must be below the period, {period}.")

    def should_request_decision(self, step: int) -> bool:
        """Override this for another pattern. `step` is the Academy's `step_count`."""
        return step % self.period == self.offset

    def should_request_action(self, step: int) -> bool:
        """Whether to repeat the last action in a step without a decision."""
        return self.repeat_actions


EVERY_STEP = DecisionRequester()
