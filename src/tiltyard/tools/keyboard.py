"""Turns pressed keys into one agent's actions."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Actions, Bools, idle_actions

# The default keys: a pair for each continuous action, and a row for each discrete branch.
_AXIS_KEYS = [("left", "right"), ("down", "up"), ("a", "d"), ("s", "w"), ("q", "e")]
_BRANCH_KEYS = ["123456789", "zxcvbnm", "tyuiop", "fghjkl"]  # for the choices after the first
_BINDING = re.compile(
    r"(.+)=(?:c([0-9]{1,5}):([+-]?(?:[0-9]*\.)?[0-9]+)|d([0-9]{1,5}):([0-9]{1,7}))"
)


class Binding(NamedTuple):
    """What one key does: it adds to a continuous action, or picks a choice of a branch."""

    key: str
    continuous: bool
    action: int  # the index of the continuous action, or of the branch
    value: float

    def __str__(self) -> str:
        return f"{self.key}={'c' if self.continuous else 'd'}{self.action}:{self.value:g}"


def parse(text: str) -> Binding:
    """Reads a binding such as `left=c0:-1` or `space=d0:1`."""
    match = _BINDING.fullmatch(text.lower())
    if not match:
        raise ConfigError(
            f"'{text}' is not a key and its action. Write left=c0:-1 for a continuous action, or "
            "space=d0:1 for a choice of a discrete branch."
        )
    key, axis, amount, branch, choice = match.groups()
    return Binding(key, axis is not None, int(axis or branch), float(amount or choice))


class Keyboard:
    """The key bindings for one behavior. If none are given, it has the default ones."""

    def __init__(self, bindings: Sequence[Binding], spec: ActionSpec) -> None:
        self._spec = spec
        self.bindings = bindings or _default_bindings(spec)
        for binding in self.bindings:
            if not _fits(binding, spec):
                raise ConfigError(
                    f"{binding} does not fit the agent, which has {spec.continuous} continuous "
                    f"actions and the discrete branches {list(spec.branches)}. All count from 0."
                )
        choices = {(each.action, each.value) for each in self.bindings}
        # If every choice has a key, none is left for doing nothing, so the game waits for a key.
        self.turn_based = not spec.continuous and len(choices) == spec.choices

    def actions(self, keys: Collection[str], action_mask: Bools) -> Actions | None:
        """One agent's actions, or None while a turn-based game waits. Masked keys are ignored."""
        continuous, discrete = idle_actions(self._spec, action_mask)
        waiting = self.turn_based
        for key, is_continuous, action, value in self.bindings:
            if key in keys and is_continuous:
                continuous[action] += value
            elif key in keys and action_mask[self._spec.spans[action][0] + int(value)]:
                discrete[action] = value
                waiting = False
        return None if waiting else Actions(continuous.clip(-1, 1), discrete)


def _fits(binding: Binding, spec: ActionSpec) -> bool:
    if binding.continuous:
        return binding.action < spec.continuous
    return binding.action < len(spec.branches) and binding.value < spec.branches[binding.action]


def _default_bindings(spec: ActionSpec) -> list[Binding]:
    texts = []
    for axis, (lower, higher) in enumerate(_AXIS_KEYS[: spec.continuous]):
        texts += [f"{lower}=c{axis}:-1", f"{higher}=c{axis}:1"]
    for branch, (row, size) in enumerate(zip(_BRANCH_KEYS, spec.branches, strict=False)):
        texts += [f"{key}=d{branch}:{choice}" for choice, key in enumerate(row[: size - 1], 1)]
    return list(map(parse, texts))
