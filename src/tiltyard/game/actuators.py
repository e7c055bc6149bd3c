"""What carries actions out, and forbids some."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from tiltyard.core import limits
from tiltyard.core.errors import AgentError
from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Actions
from tiltyard.game.rules import unity_order, whole


class ActionMask:
    """All actions are allowed again before each decision."""

    def __init__(self, owner: str, branches: Sequence[list[bool]]) -> None:
        self._owner, self._branches = owner, branches

    def forbid(self, branch: int, *choices: int) -> None:
        for choice in choices:
            if not (
                0 <= branch < len(self._branches) and 0 <= choice < len(self._branches[branch])
            ):
                raise AgentError(
                    f"{self._owner} forbids choice {choice} of branch {branch}, but its branches "
                    f"are {[len(each) for each in self._branches]}. Both count from 0."
                )
            self._branches[branch][choice] = False


class Actuator:
    """A reusable part of an agent with actions of its own. It sees only its own slice of them."""

    def __init__(self, name: str, *, continuous: int = 0, branches: Sequence[int] = ()) -> None:
        spec = action_spec(f"Actuator {name!r}", continuous, branches)
        self.name, self.continuous, self.branches = name, spec.continuous, spec.branches

    def mask_actions(self, mask: ActionMask) -> None:
        """Forbid discrete actions for the coming decision."""

    def on_action_received(self, actions: Actions) -> None:
        """Act."""

    def heuristic(self, actions: Actions) -> None:
        """Decide without a trainer or model, by writing into `actions`, which are zeros."""


def action_spec(owner: str, continuous: int, branches: Sequence[int]) -> ActionSpec:
    if not isinstance(branches, Iterable):
        raise AgentError(f"{owner}: branches lists the size of each, such as [{branches}].")
    sizes = tuple(whole(owner, "the size of a branch", size, 1) for size in branches)
    spec = ActionSpec(whole(owner, "continuous", continuous, 0), sizes)
    limits.check_actions(owner, spec)
    return spec


def fully_masked(owner: str, branch: int) -> AgentError:
    return AgentError(
        f"{owner} forbids every choice of branch {branch}. Leave at least one in mask_actions, "
        "such as a choice that does nothing."
    )


def check_heuristic(owner: str, returned: object, actions: Actions, spec: ActionSpec) -> None:
    if returned is not None:
        raise AgentError(
            f"{owner}: heuristic should write into its argument and return nothing, "
            "as in `actions.continuous[0] = 1`."
        )
    in_range = (actions.discrete >= 0) & (actions.discrete < spec.branches)
    if not (np.isfinite(actions.continuous).all() and in_range.all()):
        raise AgentError(
            f"{owner}: heuristic chose {actions.continuous} and {actions.discrete}. The first must "
            f"be finite, and the second within the branches {list(spec.branches)}."
        )


class _Acting(Protocol):
    def mask_actions(self, mask: ActionMask) -> None: ...
    def on_action_received(self, actions: Actions) -> None: ...
    def heuristic(self, actions: Actions) -> object: ...


class Actuation:
    """An agent and its actuators, in Unity's order, as one set of actions."""

    def __init__(
        self, label: str, agent: _Acting, own: ActionSpec, actuators: Sequence[Actuator]
    ) -> None:
        # Only its place among the others matters, and Unity's names for it all begin like this.
        parts: dict[str, tuple[_Acting, ActionSpec]] = {"VectorActuator-": (agent, own)}
        for actuator in actuators:
            if actuator.name in parts:
                raise AgentError(f"{label} has two actuators named '{actuator.name}'. Rename one.")
            parts[actuator.name] = actuator, ActionSpec(actuator.continuous, actuator.branches)
        self.spec = ActionSpec()
        self._parts: list[tuple[str, _Acting, slice, slice]] = []
        for name in sorted(parts, key=unity_order):
            (part, spec), before = parts[name], self.spec
            if spec == ActionSpec():  # one without actions is never called
                continue
            self.spec = ActionSpec(
                before.continuous + spec.continuous, before.branches + spec.branches
            )
            continuous = slice(before.continuous, self.spec.continuous)
            discrete = slice(len(before.branches), len(self.spec.branches))
            owner = label if part is agent else f"Actuator '{name}' of {label}"
            self._parts.append((owner, part, continuous, discrete))
        self.only_part = self._parts[0][1] if len(self._parts) == 1 else None

    def zeros(self) -> Actions:
        return Actions(np.zeros(self.spec.continuous), np.zeros(len(self.spec.branches), np.int64))

    def action_mask(self) -> list[bool]:
        branches = [[True] * size for size in self.spec.branches]
        for owner, part, _, discrete in self._parts:
            if own := branches[discrete]:
                part.mask_actions(ActionMask(owner, own))
                if not all(map(any, own)):
                    raise fully_masked(owner, [any(branch) for branch in own].index(False))
        return [choice for branch in branches for choice in branch]

    def shares(self, actions: Actions) -> list[tuple[_Acting, Actions]]:
        """Who gets which slice."""
        return [(part, Actions(actions[0][c], actions[1][d])) for _, part, c, d in self._parts]

    def heuristic(self) -> Actions:
        actions = self.zeros()
        for owner, part, continuous, discrete in self._parts:
            own = Actions(actions.continuous[continuous], actions.discrete[discrete])
            spec = ActionSpec(len(own.continuous), self.spec.branches[discrete])
            check_heuristic(owner, part.heuristic(own), own, spec)
        return actions
