"""A policy's observations and actions, in the Gymnasium spaces that its model was trained on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import utils

from tiltyard.core.errors import AgentError
from tiltyard.core.steps import Actions, Steps
from tiltyard.envs.foreign import space_metadata
from tiltyard.envs.foreign.spaces import SpaceAdapter


class SpaceFormat:
    """A batch has the form that Gymnasium's vector environments use. `count` is None without."""

    def __init__(self, described: str, model: Path) -> None:
        observation_space, self._action_space = space_metadata.rebuild(described, str(model))
        self._is_nested = isinstance(observation_space, spaces.Dict | spaces.Tuple)
        self._adapter = SpaceAdapter(observation_space, self._action_space)
        self.spec = self._adapter.spec

    def batch_size(self, observation: Any) -> int | None:
        try:
            return self._adapter.batch_size(observation)
        except ValueError as error:
            raise _unusable(observation, error) from error

    def steps(self, observation: Any, action_mask: Any, count: int | None) -> Steps:
        try:
            given = observation if self._is_nested else np.asarray(observation)
            pairs = [(given, action_mask)]
            if count is not None:
                pairs = [_row((given, action_mask), row, count) for row in range(count)]
            records = [
                self._adapter.record(row, obs, 0.0, {} if mask is None else {"action_mask": mask})
                for row, (obs, mask) in enumerate(pairs)
            ]
        except (TypeError, ValueError) as error:
            raise _unusable(observation, error) from error
        return self._adapter.steps(records)

    def actions(self, chosen: Actions, count: int | None) -> Any:
        actions = list(self._adapter.actions(*chosen))
        if count is None:
            return actions[0]
        empty: Any = utils.create_empty_array(self._action_space, count)
        return utils.concatenate(self._action_space, actions, empty)


def _row(batch: Any, row: int, count: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _row(part, row, count) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_row(part, row, count) for part in batch)
    if batch is not None and len(batch) != count:
        raise AgentError(f"The batch has {count} observations, and a part with {len(batch)} rows.")
    return None if batch is None else batch[row]


def _unusable(observation: Any, error: Exception) -> AgentError:
    is_pair = isinstance(observation, tuple) and isinstance(observation[-1], dict)
    hint = " Gymnasium's reset returns the observation and an info." if is_pair else ""
    return AgentError(f"The policy cannot use the observation {observation!r:.80} ({error}).{hint}")
