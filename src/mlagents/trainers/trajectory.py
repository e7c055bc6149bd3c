"""Finding the observations in the buffer of a demonstration."""

from typing import Any

from mlagents.trainers.buffer import AgentBuffer, ObservationKeyPrefix


class ObsUtil:
    """The keys and the columns of the sensors."""

    @staticmethod
    def get_name_at(index: int) -> tuple[ObservationKeyPrefix, int]:
        return ObservationKeyPrefix.OBSERVATION, index

    @staticmethod
    def from_buffer(batch: AgentBuffer, num_obs: int) -> list[list[Any]]:
        return [batch[ObsUtil.get_name_at(index)] for index in range(num_obs)]
