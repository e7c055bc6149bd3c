"""The library whose spaces a script expects: Gym where it still uses that, else Gymnasium."""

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
    branches, spaces = spec.discrete_branches, gym.spaces
    parts = [spaces.Box(-1, 1, (spec.continuous_size,), np.float32)] if spec.continuous_size else []
    if branches:
        parts.append(
            spaces.MultiDiscrete(branches) if branches[1:] else spaces.Discrete(branches[0])
        )
    return spaces.Tuple(parts) if parts[1:] else parts[0]
