"""The most that is accepted from outside. Each is far above real use; see docs/faults.md."""

import math
from itertools import chain

from tiltyard.core.errors import GameError
from tiltyard.core.specs import BehaviorSpec

MESSAGE_BYTES = 2**30
STEP_BYTES = 2**31  # of one behavior's records in a message, once decoded
AGENTS = 2**20  # of one behavior in a message
BEHAVIORS = 4096  # counting each team
LAYER_WEIGHTS = 2**28
MODEL_BYTES = 2**31  # protobuf's own limit
DEMO_BYTES = 2**32
CHECKPOINT_BYTES = 2**34


def check_spec(key: str, spec: BehaviorSpec) -> None:
    shapes, actions = [sensor.shape for sensor in spec.observations], spec.actions
    if min(actions.continuous, *actions.branches, *chain(*shapes), 0) < 0:
        raise GameError(f"'{key}' has a negative size: {spec}.")
    sizes = {
        "sensors": (len(shapes), 1024),
        "observed values": (sum(math.prod(max(n, 1) for n in shape) for shape in shapes), 2**26),
        "channels in an image": (max((s[0] for s in shapes if len(s) == 3), default=0), 4096),
        "continuous actions": (actions.continuous, 2**16),
        "discrete branches": (len(actions.branches), 1024),
        "discrete choices": (actions.choices, 2**20),
    }
    for what, (count, most) in sizes.items():
        if count > most:
            raise GameError(f"'{key}' has {count:,} {what}, and the limit is {most:,}.")


def check_step(key: str, spec: BehaviorSpec, agents: int) -> None:
    if (size := agents * spec.row_bytes) > STEP_BYTES:
        raise GameError(
            f"One step of the {agents:,} agents of '{key}' takes {size:,} bytes, and the limit is "
            f"{STEP_BYTES:,}. Use fewer agents in each game, or smaller observations."
        )
