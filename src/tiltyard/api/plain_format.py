"""A policy's observations and actions, for a game of Unity or `tiltyard.game`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.errors import AgentError
from tiltyard.core.specs import BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Bools, Steps


class PlainFormat:
    """Takes observations as the adapters or the low-level API give them, and acts as the adapters.

    `count` is the size of the batch, or None for a single observation.
    """

    def __init__(self, spec: BehaviorSpec) -> None:
        self.spec = spec
        self._used = {i: sensor for i, sensor in enumerate(spec.observations) if sensor.size}

    def batch_size(self, observation: Any) -> int | None:
        index, array = next(iter(self._arrays(observation).items()))
        return len(array) if array.ndim == len(self._used[index].shape) + 1 else None

    def steps(self, observation: Any, action_mask: Any, count: int | None) -> Steps:
        arrays, n = self._arrays(observation), count or 1
        obs = tuple(
            _column(sensor, arrays[i], count) if i in arrays else np.zeros((n, *sensor.shape))
            for i, sensor in enumerate(self.spec.observations)
        )
        steps = Steps.plain(self.spec, np.arange(n), obs, np.zeros(n, "f4"), np.zeros(n, bool))
        if action_mask is None:
            return steps
        return steps._replace(action_mask=self._mask(action_mask, count))

    def actions(self, chosen: Actions, count: int | None) -> Any:
        spec, (continuous, discrete) = self.spec.actions, chosen
        parts: list[Any] = [continuous.clip(-1, 1)] if spec.continuous else []
        if spec.branches:
            parts.append(discrete[:, 0] if len(spec.branches) == 1 else discrete)
        if count is None:
            parts = [part[0] if part.ndim > 1 else part.item() for part in parts]
        return parts[0] if len(parts) == 1 else tuple(parts)

    def _arrays(self, observation: Any) -> dict[int, NDArray[Any]]:
        """By the index of the sensor. Sensors of size 0 are left out."""
        try:
            if isinstance(observation, Mapping):
                parts = {i: observation[f"obs_{i}"] for i in self._used}
            elif self._is_by_sensor(observation):
                parts = {i: observation[i] for i in self._used}
            else:
                parts = dict(zip(self._used, [observation], strict=True))
            return {i: _as_numbers(part) for i, part in parts.items()}
        except (KeyError, TypeError, ValueError) as error:
            shapes = {f"obs_{i}": sensor.shape for i, sensor in self._used.items()}
            raise AgentError(
                f"The policy needs an array for each sensor, in a dict or a list: {shapes}. "
                f"It was given {observation!r:.80}."
            ) from error

    def _is_by_sensor(self, observation: Any) -> bool:
        """With one sensor, a list of one array is the low-level API's only if that is a batch."""
        sensors = self.spec.observations
        if not isinstance(observation, list | tuple) or len(observation) != len(sensors):
            return False
        return len(sensors) > 1 or np.ndim(observation[0]) == len(sensors[0].shape) + 1

    def _mask(self, given: Any, count: int | None) -> Bools:
        """From the choices side by side, or from a tuple of the branches."""
        choices = self.spec.actions.choices
        expected = (choices,) if count is None else (count, choices)
        try:
            mask = _side_by_side(given)
        except ValueError:
            mask = np.zeros(0)
        if mask.shape != expected:
            raise AgentError(f"The action mask needs the shape {expected}. It is {given!r:.80}.")
        allowed: Bools = mask.reshape(-1, choices) != 0
        return allowed


def _as_numbers(given: Any) -> NDArray[Any]:
    """Only images are bytes, in which 255 stands for 1."""
    array = np.asarray(given)
    return array if array.dtype == np.uint8 and array.ndim >= 3 else array.astype(np.float32)


def _column(sensor: ObservationSpec, array: NDArray[Any], count: int | None) -> NDArray[Any]:
    column = array[None] if count is None else array
    expected = (count or 1, *sensor.shape)
    if column.ndim == 4 and column.shape != expected:
        column = column.transpose(0, 3, 1, 2)
    if column.shape != expected:
        image = ", or with the channels last" if len(sensor.shape) == 3 else ""
        raise AgentError(
            f"The observation {sensor.name} has the shape {array.shape}. Expected "
            f"{sensor.shape}{image}, or a batch of those."
        )
    return column


def _side_by_side(mask: Any) -> NDArray[Any]:
    if isinstance(mask, tuple) and not all(map(np.isscalar, mask)):
        return np.concatenate([_side_by_side(part) for part in mask if part is not None], axis=-1)
    return np.asarray(mask)
