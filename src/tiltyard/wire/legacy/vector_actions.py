"""Actions before protocol 1.3: one vector of floats, either all continuous or all discrete."""

from typing import Any

import numpy as np

from tiltyard.core.specs import ActionSpec
from tiltyard.wire.messages import Message

_CONTINUOUS = 1  # the space type


def read_spec(brain: Message) -> ActionSpec:
    sizes = tuple(brain.action_size_deprecated)
    if brain.space_type_deprecated == _CONTINUOUS:
        return ActionSpec(continuous=sum(sizes[:1]))
    return ActionSpec(branches=sizes)


def write_spec(brain: Message, spec: ActionSpec) -> None:
    """Describe the actions for an old trainer too. It cannot be told of both kinds at once."""
    if not spec.branches:
        brain.action_size_deprecated.append(spec.continuous)
        brain.space_type_deprecated = _CONTINUOUS
    elif not spec.continuous:
        brain.action_size_deprecated.extend(spec.branches)


def read_actions(actions: Message, spec: ActionSpec) -> list[Any]:
    """Return the continuous [n, continuous] and the discrete [n, branches] parts of n actions."""
    rows = np.array([np.frombuffer(each.vector_actions_deprecated, "<f4") for each in actions])
    return [rows[:, : spec.continuous], rows[:, spec.continuous :].astype(np.int32)]
