"""Limits on what games and files may hold. Each is far above normal use. See docs/faults.md."""

import math
from collections.abc import Sequence
from itertools import chain

from tiltyard.core.errors import GameError
from tiltyard.core.specs import ActionSpec, BehaviorSpec

MESSAGE_BYTES = 2**30
STEP_BYTES = 2**31  # of one behavior's records in a message, once decoded
AGENTS = 2**20  # of one behavior in a message
BEHAVIORS = 4096  # counting each team
LAYER_WEIGHTS = 2**28
MODEL_BYTES = 2**31  # protobuf's own limit
DEMO_BYTES = 2**32
CHECKPOINT_BYTES = 2**34

_MAX_COUNTS = {
    "agents": AGENTS,
    "areas": AGENTS,
    "sensors": 1024,
    "observed values": 2**26,
    "channels in an image": 4096,
    "continuous actions": 2**16,
    "discrete branches": 1024,
    "discrete choices": 2**20,
}


def check_count(owner: str, what: str, count: int) -> None:
    """Raise `GameError` if `owner` has too many of `what`, which is a key of `_MAX_COUNTS`."""
    if count > _MAX_COUNTS[what]:
        raise GameError(f"{owner} has {count:,} {what}, and the limit is {_MAX_COUNTS[what]:,}.")


def check_shapes(owner: str, shapes: Sequence[tuple[int, ...]]) -> None:
    """Check the shapes of one agent's sensors, or of some of them."""
    check_count(owner, "sensors", len(shapes))
    values = sum(math.prod(max(n, 1) for n in shape) for shape in shapes)
    check_count(owner, "observed values", values)
    channels = max((shape[0] for shape in shapes if len(shape) == 3), default=0)
    check_count(owner, "channels in an image", channels)


def check_actions(owner: str, actions: ActionSpec) -> None:
    check_count(owner, "continuous actions", actions.continuous)
    check_count(owner, "discrete branches", len(actions.branches))
    check_count(owner, "discrete choices", actions.choices)


def check_spec(key: str, spec: BehaviorSpec) -> None:
    """Check the sensors and the actions of a behavior."""
    shapes = [sensor.shape for sensor in spec.observations]
    actions = spec.actions
    if min(actions.continuous, *actions.branches, *chain(*shapes), 0) < 0:
        raise GameError(f"'{key}' has a negative size: {spec}.")
    check_shapes(f"'{key}'", shapes)
    check_actions(f"'{key}'", actions)


def check_step(key: str, spec: BehaviorSpec, agents: int) -> None:
    """Check the size of one step of a behavior's agents."""
    size = agents * spec.row_bytes
    if size > STEP_BYTES:
        raise GameError(
            f"One step of the {agents:,} agents of '{key}' takes {size:,} bytes, and the limit is "
            f"{STEP_BYTES:,}. Use fewer agents in each game, or smaller observations."
        )
