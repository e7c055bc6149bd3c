"""Imports Gym if it is installed, and otherwise Gymnasium, as `gym`."""

import importlib
import importlib.util
from typing import Any

import numpy as np

from mlagents_envs.base_env import ActionSpec

_NAME = next((name for name in ("gym", "gymnasium") if importlib.util.find_spec(name)), None)
if _NAME is None:
    raise ImportError("These wrappers need Gymnasium. Install it with: pip install gymnasium")
gym: Any = importlib.import_module(_NAME)


def action_space(spec: ActionSpec) -> Any:
    """Return a Box, a Discrete or a MultiDiscrete, or a Tuple if the actions are of both kinds."""
    parts = []
    if spec.continuous_size:
        parts.append(gym.spaces.Box(-1, 1, (spec.continuous_size,), np.float32))
    if spec.discrete_size == 1:
        parts.append(gym.spaces.Discrete(spec.discrete_branches[0]))
    elif spec.discrete_size:
        parts.append(gym.spaces.MultiDiscrete(spec.discrete_branches))
    return combined(parts)


def combined(spaces: list[Any]) -> Any:
    """Return the only space, or a Tuple of several."""
    return gym.spaces.Tuple(spaces) if len(spaces) > 1 else spaces[0]
