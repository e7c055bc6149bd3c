"""What Unity calls Behavior Parameters and the Decision Requester."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, get_args

from tiltyard.core import limits
from tiltyard.core.errors import AgentError, listing
from tiltyard.game.actuators import action_spec
from tiltyard.game.rules import whole

Policy = Literal["default", "model", "heuristic"]


@dataclass(frozen=True)
class Behavior:
    """What a kind of agent observes and does, and who decides for it.

    With `policy="default"` that is the trainer if there is one, else `model` if it is set, else
    the agent's `heuristic`.
    """

    name: str
    _: KW_ONLY
    observations: int = 0
    """How many numbers `collect_observations` gives."""
    stacks: int = 1
    """How many of the latest such vectors are seen at once."""
    continuous: int = 0
    branches: Sequence[int] = ()
    """The number of choices in each discrete action."""
    team: int = 0
    policy: Policy = "default"
    model: str | os.PathLike[str] | None = None
    deterministic: bool = False

    def __post_init__(self) -> None:
        owner = f"Behavior {self.name!r}"
        if not isinstance(self.name, str) or not self.name.strip() or "?" in self.name:
            raise AgentError(f"{owner}: the name must be some text without a question mark.")
        for name, least in [("observations", 0), ("stacks", 1), ("team", 0)]:
            object.__setattr__(self, name, whole(owner, name, getattr(self, name), least))
        limits.check_shapes(owner, [(self.observations * self.stacks,)])
        actions = action_spec(owner, self.continuous, self.branches)
        object.__setattr__(self, "branches", actions.branches)
        if self.policy not in get_args(Policy):
            raise AgentError(f"{owner}: policy is one of {listing(get_args(Policy))}.")
        if self.policy == "model" and self.model is None:
            raise AgentError(f"{owner}: policy 'model' needs model=, the path of an .onnx file.")


@dataclass(frozen=True)
class DecisionRequester:
    """Asks for a decision every `period` steps of the Academy, first at step `offset`.

    The rhythm does not restart with an episode, so that agents keep deciding together.
    """

    period: int = 1
    _: KW_ONLY
    offset: int = 0
    repeat_actions: bool = True
    """Act again with the last decision on the steps in between."""

    def __post_init__(self) -> None:
        period = whole("DecisionRequester", "period", self.period, 1)
        if whole("DecisionRequester", "offset", self.offset, 0) >= period:
            raise AgentError(f"DecisionRequester: offset must be below the period, {period}.")

    def should_request_decision(self, step: int) -> bool:
        return step % self.period == self.offset

    def should_request_action(self, step: int) -> bool:
        return self.repeat_actions


EVERY_STEP = DecisionRequester()
