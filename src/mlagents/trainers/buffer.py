"""The buffer that `demo_loader.demo_to_buffer` returns, and its keys."""

from enum import StrEnum
from typing import Any


class BufferKey(StrEnum):
    """The columns of a demonstration, besides its observations."""

    CONTINUOUS_ACTION = "continuous_action"
    DISCRETE_ACTION = "discrete_action"
    DONE = "done"
    ENVIRONMENT_REWARDS = "environment_rewards"
    PREV_ACTION = "prev_action"


class ObservationKeyPrefix(StrEnum):
    """The key of a sensor's column is this, and the sensor's index."""

    OBSERVATION = "obs"


class AgentBuffer(dict[Any, list[Any]]):
    """By key, a list with one value for each step."""

    @property
    def num_experiences(self) -> int:
        return len(next(iter(self.values()), ()))
