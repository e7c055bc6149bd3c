"""Actuators, which carry out an agent's actions, and the mask that forbids discrete actions."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tiltyard.core import limits
from tiltyard.core.errors import AgentError
from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Actions
from tiltyard.game.utils import check_int, unity_sort_key, zero_actions

if TYPE_CHECKING:
    from tiltyard.game.agent import Agent
    from tiltyard.game.behavior import Behavior


class ActionMask:
    """What `mask_actions` is given. Before each decision, all actions are allowed again."""

    def __init__(self, owner: str, branches: Sequence[list[bool]]) -> None:
        self._owner, self._branches = owner, branches

    def forbid(self, branch: int, *choices: int) -> None:
        """Forbid these choices of one discrete branch. Branches and choices count from 0."""
        branches = self._branches
        for choice in choices:
            if not (0 <= branch < len(branches) and 0 <= choice < len(branches[branch])):
                raise AgentError(
                    f"{self._owner} forbids choice {choice} of branch {branch}, but its branches "
                    f"are {[len(each) for each in branches]}. Both count from 0."
                )
            branches[branch][choice] = False


class Actuator:
    """A reusable part of an agent with its own actions. Its methods see only those actions."""

    def __init__(self, name: str, *, continuous: int = 0, branches: Sequence[int] = ()) -> None:
        spec = checked_action_spec(f"Actuator {name!r}", continuous, branches)
        self.name = name
        self.continuous, self.branches = spec.continuous, spec.branches

    def mask_actions(self, mask: ActionMask) -> None:
        """Override this to forbid discrete actions for the next decision."""

    def on_action_received(self, actions: Actions) -> None:
        """Override this to act on [continuous] and [branches]."""

    def heuristic(self, actions: Actions) -> None:
        """Override this to write into `actions`, which are zeros, if no trainer or model does."""


class _Part(NamedTuple):
    """An agent or one of its actuators, and where its actions lie among those of all."""

    label: str
    actuator: "Agent | Actuator"
    continuous: slice
    discrete: slice

    def slice_of(self, actions: Actions) -> Actions:
        return Actions(actions.continuous[self.continuous], actions.discrete[self.discrete])


class ActuatorManager:
    """Joins the actions of an agent and of its actuators into one set, in Unity's order."""

    def __init__(self, label: str, agent: "Agent") -> None:
        # Unity's names for an agent's own actuator all begin like this, and only the order matters.
        by_name: dict[str, tuple[Agent | Actuator, Behavior | Actuator]]
        by_name = {"VectorActuator-": (agent, agent.behavior)}  # each with what holds its sizes
        for each in agent.actuators:
            if each.name in by_name:
                raise AgentError(f"{label} has two actuators named '{each.name}'. Rename one.")
            by_name[each.name] = each, each
        self.spec = ActionSpec()
        self.parts: list[_Part] = []
        for name in sorted(by_name, key=unity_sort_key):
            actuator, sizes = by_name[name]
            if not (sizes.continuous or sizes.branches):  # one without actions is never called
                continue
            before = self.spec
            self.spec = ActionSpec(
                before.continuous + sizes.continuous, before.branches + tuple(sizes.branches)
            )
            continuous = slice(before.continuous, self.spec.continuous)
            discrete = slice(len(before.branches), len(self.spec.branches))
            owner = label if actuator is agent else f"Actuator '{name}' of {label}"
            self.parts.append(_Part(owner, actuator, continuous, discrete))
        # The common case, in which the actions need no slicing.
        self.only = self.parts[0].actuator if len(self.parts) == 1 else None

    def action_mask(self) -> list[bool]:
        """Call each `mask_actions`. Returns [choices], with the branches side by side."""
        branches = [[True] * size for size in self.spec.branches]
        for part in self.parts:
            if own := branches[part.discrete]:
                part.actuator.mask_actions(ActionMask(part.label, own))
                if not all(map(any, own)):
                    raise fully_masked_error(part.label, list(map(any, own)).index(False))
        return [choice for branch in branches for choice in branch]

    def heuristic(self) -> Actions:
        """Call each `heuristic`, and return what they chose."""
        actions = zero_actions(self.spec)
        for part in self.parts:
            branches = self.spec.branches[part.discrete]
            run_heuristic(part.label, part.actuator.heuristic, part.slice_of(actions), branches)
        return actions


def checked_action_spec(owner: str, continuous: int, branches: Sequence[int]) -> ActionSpec:
    """Check the sizes that a user gave to a `Behavior` or an `Actuator`."""
    if not isinstance(branches, Iterable):
        raise AgentError(f"{owner}: branches lists the size of each, such as [{branches}].")
    sizes = tuple(check_int(owner, "the size of a branch", size, 1) for size in branches)
    spec = ActionSpec(check_int(owner, "continuous", continuous, 0), sizes)
    limits.check_actions(owner, spec)
    return spec


def run_heuristic(
    owner: str, heuristic: Callable[[Actions], object], actions: Actions, branches: Sequence[int]
) -> None:
    """Let a user's heuristic fill `actions`, and check what it wrote."""
    if heuristic(actions) is not None:
        raise AgentError(
            f"{owner}: heuristic should write into its argument and return nothing, "
            "as in `actions.continuous[0] = 1`."
        )
    in_range = (actions.discrete >= 0) & (actions.discrete < branches)
    if not (np.isfinite(actions.continuous).all() and in_range.all()):
        raise AgentError(
            f"{owner}: heuristic chose {actions.continuous} and {actions.discrete}. The first must "
            f"be finite, and the second within the branches {list(branches)}."
        )


def fully_masked_error(owner: str, branch: int) -> AgentError:
    return AgentError(
        f"{owner} forbids every choice of branch {branch}. Leave at least one in mask_actions, "
        "such as a choice that does nothing."
    )
