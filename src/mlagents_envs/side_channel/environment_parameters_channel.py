"""Numbers that the game reads, or samplers that it draws them from."""

from collections.abc import Sequence
from enum import IntEnum

from mlagents_envs.side_channel.side_channel import _OutgoingChannel
from tiltyard.core.steps import Sampler
from tiltyard.wire import channels


class EnvironmentParametersChannel(_OutgoingChannel):
    """Sends environment parameters to the game."""

    class EnvironmentDataTypes(IntEnum):
        """The two forms of a message."""

        FLOAT = 0
        SAMPLER = 1

    class SamplerTypes(IntEnum):
        """The distributions that a game can draw from."""

        UNIFORM = 0
        GAUSSIAN = 1
        MULTIRANGEUNIFORM = 2

    def __init__(self) -> None:
        super().__init__(channels.PARAMETERS)

    def set_float_parameter(self, key: str, value: float) -> None:
        self._set(key, Sampler("constant", (value,)))

    def set_uniform_sampler_parameters(
        self, key: str, min_value: float, max_value: float, seed: int
    ) -> None:
        self._set(key, Sampler("uniform", (min_value, max_value), seed))

    def set_gaussian_sampler_parameters(
        self, key: str, mean: float, st_dev: float, seed: int
    ) -> None:
        self._set(key, Sampler("gaussian", (mean, st_dev), seed))

    def set_multirangeuniform_sampler_parameters(
        self, key: str, intervals: Sequence[tuple[float, float]], seed: int
    ) -> None:
        ends = tuple(end for interval in intervals for end in interval)
        self._set(key, Sampler("multirangeuniform", ends, seed))

    def _set(self, key: str, sampler: Sampler) -> None:
        self._send(channels.parameter_message(key, sampler))
