"""Imports Gym if it is installed, and otherwise Gymnasium, as `gym`."""

import importlib
import importlib.util
import re
from typing import Any

import numpy as np

from mlagents_envs.base_env import ActionSpec

_NAME = next((name for name in ("gym", "gymnasium") if importlib.util.find_spec(name)), None)
if _NAME is None:
    raise ImportError("These wrappers need Gymnasium. Install it with: pip install gymnasium")
gym: Any = importlib.import_module(_NAME)


def release(library: Any) -> tuple[int, ...]:
    """The first two numbers of its version."""
    return tuple(map(int, re.findall(r"\d+", library.__version__)[:2]))


def action_space(spec: ActionSpec, spaces: Any = gym.spaces) -> Any:
    """Return a Box, a Discrete or a MultiDiscrete, or a Tuple if the actions are of both kinds."""
    parts = []
    if spec.continuous_size:
        parts.append(spaces.Box(-1, 1, (spec.continuous_size,), np.float32))
    if spec.discrete_size == 1:
        parts.append(spaces.Discrete(spec.discrete_branches[0]))
    elif spec.discrete_size:
        parts.append(spaces.MultiDiscrete(spec.discrete_branches))
    return combined(parts, spaces)


def combined(parts: list[Any], spaces: Any) -> Any:
    """Return the only space, or a Tuple of several."""
    return spaces.Tuple(parts) if len(parts) > 1 else parts[0]


def check_reset_keywords(keywords: dict[str, Any]) -> None:
    if unknown := keywords.keys() - {"seed", "options"}:
        raise TypeError(f"reset takes `seed` and `options`, and not `{min(unknown)}`.")
