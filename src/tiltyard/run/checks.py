"""Numbers that would poison learning, caught where they can still be traced to their source."""

import numpy as np

from tiltyard.core.errors import GameError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Floats, Steps


def check_observations(behavior: str, spec: BehaviorSpec, steps: Steps) -> None:
    for sensor, column in zip(spec.observations, steps.obs, strict=True):
        if not np.isfinite(column).all():
            row, *index = np.argwhere(~np.isfinite(column))[0].tolist()
            raise GameError(
                f"Agent {steps.agent[row]} of '{behavior}' observed {column[row, *index]} at index "
                f"{index} of sensor '{sensor.name}'. Fix the game, then go on with --resume."
            )


def check_rewards(behavior: str, steps: Steps) -> None:
    if not np.isfinite(total := steps.reward + steps.group_reward).all():
        row = np.flatnonzero(~np.isfinite(total))[0]
        raise GameError(
            f"Agent {steps.agent[row]} of '{behavior}' was given the reward {total[row]}. "
            "Fix the game, then go on with --resume."
        )


def check_decision(behavior: str, steps: Steps, log_prob: Floats) -> None:
    if not np.isfinite(log_prob).all():
        largest = max(np.abs(column).max(initial=0) for column in steps.obs)
        raise GameError(
            f"The policy of '{behavior}' overflowed on observations as large as {largest:.3g}. "
            "Scale them down in the game, or set `normalize: true`."
        )
