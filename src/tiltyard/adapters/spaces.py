"""Converts between a behavior's arrays and Gymnasium's spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces

from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Bools, Observations


class Spaces:
    """The observation space and the action space of one behavior.

    Several sensors are a `Dict`, and both kinds of action a `Tuple`. Images are channels-last.
    """

    def __init__(self, spec: BehaviorSpec) -> None:
        self._actions = spec.actions
        self._sensors = {f"obs_{i}": i for i, sensor in enumerate(spec.observations) if sensor.size}
        boxes: Any = {name: _box(spec.observations[i]) for name, i in self._sensors.items()}
        self.observation: Any = boxes.popitem()[1] if len(boxes) == 1 else spaces.Dict(boxes)
        parts: list[Any] = []
        if spec.actions.continuous:
            parts.append(spaces.Box(-1, 1, (spec.actions.continuous,), np.float32))
        if len(spec.actions.branches) == 1:
            parts.append(spaces.Discrete(spec.actions.branches[0]))
        elif spec.actions.branches:
            parts.append(spaces.MultiDiscrete(list(spec.actions.branches)))
        self.action: Any = parts[0] if len(parts) == 1 else spaces.Tuple(parts)

    def to_observation(self, obs: Observations) -> Any:
        """A copy of one agent's observations, as an element of the observation space."""
        copies = {
            name: (obs[i].transpose(1, 2, 0) if obs[i].ndim == 3 else obs[i]).copy()
            for name, i in self._sensors.items()
        }
        return copies.popitem()[1] if len(copies) == 1 else copies

    def to_info(self, action_mask: Bools) -> dict[str, Any]:
        """One agent's `info`, with the mask in the form that the action space's `sample` takes."""
        if not self._actions.branches:
            return {}
        masks = tuple(action_mask[start:end].astype(np.int8) for start, end in self._actions.spans)
        mask = masks[0] if len(masks) == 1 else masks
        return {"action_mask": (None, mask) if self._actions.continuous else mask}

    def from_action(self, action: Any) -> Actions:
        """One agent's actions, from an element of the action space."""
        spec = self._actions
        try:
            if spec.continuous and spec.branches:
                parts = action
            else:
                parts = (action, ()) if spec.continuous else ((), action)
            continuous = np.asarray(parts[0], np.float32).reshape(spec.continuous)
            discrete = np.asarray(parts[1]).astype(np.int32).reshape(len(spec.branches))
            in_range = (discrete >= 0) & (discrete < spec.branches)
            if not (in_range.all() and np.isfinite(continuous).all()):
                raise ValueError("out of range")
        except (IndexError, TypeError, ValueError) as error:
            raise ConfigError(f"The action {action!r} is not in {self.action}.") from error
        return Actions(continuous.clip(-1, 1), discrete)


def _box(sensor: ObservationSpec) -> spaces.Box:
    shape = (*sensor.shape[1:], sensor.shape[0]) if len(sensor.shape) == 3 else sensor.shape
    if sensor.as_bytes:
        return spaces.Box(0, 255, shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, shape, np.float32)
