"""What the agents of an `AgentBatch` observe: its vector, and each agent's own sensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.errors import AgentError
from tiltyard.core.steps import Floats, Ints, Observations
from tiltyard.game.behavior import Behavior
from tiltyard.game.sensors.base import (
    Sensor,
    SensorError,
    checked_array,
    in_input_order,
    non_finite_error,
    specs_of,
    stacked,
)
from tiltyard.game.sensors.ray_queue import RayQueue
from tiltyard.game.sensors.rays import RaySensor
from tiltyard.game.sensors.vector import VectorSensor, wrong_count_error


class BatchSensors:
    """`sensors` is empty, or has a list for each of the `count` agents."""

    def __init__(
        self, owner: str, behavior: Behavior, count: int, sensors: Sequence[Sequence[Sensor]]
    ) -> None:
        self._count, self._size, self._stacks = count, behavior.observations, behavior.stacks
        if sensors and (len(sensors) != count or any(isinstance(s, Sensor) for s in sensors)):
            raise AgentError(f"{owner} needs a list of sensors for each of its {count} agents.")
        self._vector = VectorSensor(self._size) if self._size else None
        vectors = [stacked(self._vector, self._stacks)] if self._vector else []
        rows = [in_input_order(owner, [*own, *vectors]) for own in sensors] or [vectors]
        self.specs = specs_of(rows[0])
        for row, own in enumerate(rows):
            if specs_of(own) != self.specs:
                raise AgentError(f"Row {row} of {owner} has other sensors than row 0.")
        # For each input of the model: that sensor of all agents, or None for the vector.
        self._columns = [None if each[0] in vectors else each for each in zip(*rows, strict=True)]
        self._frames: Floats | None = None

    def observe(
        self, collect: Callable[[], Any], rows: Ints, rays: RayQueue, allow_non_finite: bool
    ) -> Observations:
        """`collect` is the user's `collect_observations`."""
        for own in filter(None, self._columns):
            for sensor in own:
                sensor.clear()
        given = collect()
        observations = []
        for spec, sensors in zip(self.specs, self._columns, strict=True):
            if sensors is None:
                observations.append(self._of_vector(given, rows, allow_non_finite))
                continue
            column: NDArray[Any] = np.empty((len(rows), *spec.shape), spec.dtype)
            for row, out in zip(rows.tolist(), column, strict=True):
                sensor = sensors[row]
                if not (isinstance(sensor, RaySensor) and sensor._observe_later(rays, out)):
                    values = sensor.observe()
                    out[:] = checked_array(sensor, values, allow_non_finite=allow_non_finite)
            observations.append(column)
        rays.cast()
        return tuple(observations)

    def reset(self, rows: Ints) -> None:
        if self._frames is not None:
            self._frames[rows] = 0
        for sensors in filter(None, self._columns):
            for row in rows.tolist():
                sensors[row].reset()

    def _of_vector(self, collected: Any, rows: Ints, allow_non_finite: bool) -> Floats:
        assert self._vector
        name, size, given = self._vector.name, self._size, np.asarray(collected)
        if given.ndim != 2 or len(given) != self._count:
            raise SensorError(
                f"sensor '{name}' was given the shape {given.shape}. "
                f"Return {(self._count, size)} from collect_observations."
            )
        if given.shape[1] != size:
            raise wrong_count_error(name, given.shape[1], size)
        with np.errstate(over="ignore"):
            obs: Floats = (given if len(rows) == self._count else given[rows]).astype(np.float32)
        if not (allow_non_finite or np.isfinite(obs).all()):
            row, column = np.argwhere(~np.isfinite(obs))[0].tolist()
            raise non_finite_error(name, obs[row, column], [rows.item(row), column])
        if self._stacks > 1:
            if self._frames is None:
                self._frames = np.zeros((self._count, size * self._stacks), np.float32)
            self._frames[rows] = obs = np.concatenate([self._frames[rows, size:], obs], axis=1)
        return obs
