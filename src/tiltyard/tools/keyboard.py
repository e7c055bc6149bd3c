"""From keys to one agent's actions."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Actions, Bools

_AXES = [("left", "right"), ("down", "up"), ("a", "d"), ("s", "w"), ("q", "e")]
_ROWS = ["123456789", "zxcvbnm", "tyuiop", "fghjkl"]  # for the choices after the first


class Binding(NamedTuple):
    key: str
    continuous: bool
    place: int
    value: float

    def __str__(self) -> str:
        return f"{self.key}={'c' if self.continuous else 'd'}{self.place}:{self.value:g}"


def parse(text: str) -> Binding:
    form = r"(.+)=(?:c([0-9]{1,5}):([+-]?(?:[0-9]*\.)?[0-9]+)|d([0-9]{1,5}):([0-9]{1,7}))"
    if not (match := re.fullmatch(form, text.lower())):
        raise ConfigError(
            f"'{text}' is not a key and its action. Write left=c0:-1 for a continuous action, or "
            "space=d0:1 for a choice of a discrete branch."
        )
    key, axis, amount, branch, choice = match.groups()
    return Binding(key, axis is not None, int(axis or branch), float(amount or choice))


class Keyboard:
    """With no key down an action is 0, and a branch takes its first choice."""

    def __init__(self, bindings: Sequence[Binding], spec: ActionSpec) -> None:
        self._spec, self.bindings = spec, bindings or _usual(spec)
        for each in self.bindings:
            choices = dict(enumerate(spec.branches)).get(each.place, 0)
            if each.place >= spec.continuous if each.continuous else each.value >= choices:
                raise ConfigError(
                    f"{each} does not fit the agent, which has {spec.continuous} continuous "
                    f"actions and the discrete branches {list(spec.branches)}. All count from 0."
                )
        bound = {(each.place, each.value) for each in self.bindings if not each.continuous}
        # If no choice is left for doing nothing, the game has turns.
        self.waits = not spec.continuous and len(bound) == spec.choices

    def actions(self, keys: Collection[str], action_mask: Bools) -> Actions | None:
        """None if it waits for a key. One whose choice is masked is ignored."""
        spans, pressed = self._spec.spans, False
        continuous = np.zeros(self._spec.continuous)
        discrete = np.array([action_mask[start:end].argmax() for start, end in spans], np.int64)
        for key, is_continuous, place, value in self.bindings:
            if key in keys and is_continuous:
                continuous[place] += value
            elif key in keys and action_mask[spans[place][0] + int(value)]:
                discrete[place], pressed = value, True
        return Actions(continuous.clip(-1, 1), discrete) if pressed or not self.waits else None


def _usual(spec: ActionSpec) -> list[Binding]:
    axes = [
        Binding(key, True, i, value)
        for i, pair in enumerate(_AXES[: spec.continuous])
        for key, value in zip(pair, (-1, 1), strict=True)
    ]
    return axes + [
        Binding(key, False, i, choice)
        for i, (row, size) in enumerate(zip(_ROWS, spec.branches, strict=False))
        for choice, key in enumerate(row[: size - 1], 1)
    ]
