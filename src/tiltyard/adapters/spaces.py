"""A behavior as Gymnasium's spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces

from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Bools, Observations


class Spaces:
    """Several sensors are a Dict, and both kinds of action a Tuple. Images are channels-last."""

    def __init__(self, spec: BehaviorSpec) -> None:
        self._actions, branches = spec.actions, spec.actions.branches
        self._sensors = {f"obs_{i}": i for i, sensor in enumerate(spec.observations) if sensor.size}
        boxes: dict[str, Any] = {
            name: _box(spec.observations[i]) for name, i in self._sensors.items()
        }
        self.observation: Any = spaces.Dict(boxes) if len(boxes) != 1 else boxes.popitem()[1]
        parts: list[Any] = []
        if spec.actions.continuous:
            parts.append(spaces.Box(-1, 1, (spec.actions.continuous,), np.float32))
        if branches:
            parts.append(
                spaces.MultiDiscrete(list(branches))
                if branches[1:]
                else spaces.Discrete(branches[0])
            )
        self.action: Any = spaces.Tuple(parts) if len(parts) != 1 else parts[0]

    def observe(self, obs: Observations) -> Any:
        copies = {
            name: (obs[i].transpose(1, 2, 0) if obs[i].ndim == 3 else obs[i]).copy()
            for name, i in self._sensors.items()
        }
        return copies if len(copies) != 1 else copies.popitem()[1]

    def info(self, action_mask: Bools) -> dict[str, Any]:
        """With the mask in the form that the action space's `sample` takes."""
        if not self._actions.branches:
            return {}
        masks = tuple(action_mask[start:end].astype(np.int8) for start, end in self._actions.spans)
        mask = masks if masks[1:] else masks[0]
        return {"action_mask": (None, mask) if self._actions.continuous else mask}

    def act(self, action: Any) -> Actions:
        size, branches = self._actions.continuous, self._actions.branches
        try:
            parts = action if size and branches else (action, ()) if size else ((), action)
            continuous = np.asarray(parts[0], np.float32).reshape(size)
            discrete = np.asarray(parts[1]).astype(np.int32).reshape(len(branches))
            if not (
                np.isfinite(continuous).all()
                and all(0 <= i < n for i, n in zip(discrete, branches, strict=True))
            ):
                raise ValueError("out of range")
        except (IndexError, TypeError, ValueError) as error:
            raise ConfigError(f"The action {action!r} is not in {self.action}.") from error
        return Actions(continuous.clip(-1, 1), discrete)


def _box(sensor: ObservationSpec) -> spaces.Box:
    shape = (*sensor.shape[1:], sensor.shape[0]) if len(sensor.shape) == 3 else sensor.shape
    if sensor.as_bytes:
        return spaces.Box(0, 255, shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, shape, np.float32)
