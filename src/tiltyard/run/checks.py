"""What would stop or poison learning, caught where it can still be traced to its source."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tiltyard.core.errors import ConfigError, GameError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Floats, Steps


def check_behavior(behavior: str, spec: BehaviorSpec) -> None:
    if not any(sensor.size for sensor in spec.observations):
        raise ConfigError(
            f"'{behavior}' observes nothing. Give it a vector observation, or add a sensor."
        )
    if not spec.actions.columns:
        raise ConfigError(f"'{behavior}' has no actions. Add some in Behavior Parameters.")


@contextmanager
def blaming(behavior: str) -> Iterator[None]:
    """Networks and buffers say why they cannot be built, but do not know whose they are."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"'{behavior}' cannot start: {error}.") from error


def check_observations(behavior: str, spec: BehaviorSpec, steps: Steps) -> None:
    for sensor, column in zip(spec.observations, steps.obs, strict=True):
        if not sensor.as_bytes and not np.isfinite(column).all():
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
