"""Small functions that several parts of the runtime share."""

from numbers import Integral

import numpy as np

from tiltyard.core.errors import AgentError
from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Actions


def check_int(owner: str, name: str, value: object, minimum: int) -> int:
    """Returns the argument `name` of `owner` as an int, or raises an error that names both."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise AgentError(
            f"{owner}: {name} must be a whole number from {minimum} up, not {value!r}."
        )
    return int(value)


def unity_sort_key(name: str) -> tuple[list[tuple[bool, str]], str]:
    """Sorts as Unity sorts sensors and actuators, so that a model's inputs line up in both.

    Punctuation comes before digits, and digits before letters. Case only breaks ties.
    """
    return [(character.isalnum(), character.lower()) for character in name], name.swapcase()


def zero_actions(spec: ActionSpec, *rows: int) -> Actions:
    """Arrays of zeros: [*rows, continuous] and [*rows, branches]."""
    return Actions(
        np.zeros((*rows, spec.continuous)), np.zeros((*rows, len(spec.branches)), np.int64)
    )
