"""Gymnasium's spaces as JSON, which a model keeps in its metadata. See docs/results.md."""

import json
import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tiltyard.core import limits
from tiltyard.core.errors import AgentError, GameError

FORMAT_VERSION = 1
Space = spaces.Space[Any]


def describe(observation_space: Space, action_space: Space) -> str:
    """The bounds of observations are left out, except for the highest value of each `Box`."""
    described = {
        "format_version": FORMAT_VERSION,
        "observation": _described(observation_space, bounds=False),
        "action": _described(action_space, bounds=True),
    }
    return json.dumps(described, default=str)


def rebuild(text: str, model: str) -> tuple[Space, Space]:
    """The observation space and the action space. `model` is named in errors."""
    try:
        described = json.loads(text)
        if described["format_version"] > FORMAT_VERSION:
            raise AgentError(f"{model} is from a newer Tiltyard. Upgrade to use it.")
        return _space(described["observation"]), _space(described["action"])
    except (
        ArithmeticError,
        AssertionError,
        GameError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise AgentError(f"{model} has a damaged description of its spaces.") from error


def _described(space: Any, bounds: bool) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        parts = [[key, _described(part, bounds)] for key, part in space.items()]
        return {"type": "Dict", "parts": parts}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [_described(part, bounds) for part in space]}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "n": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": list(map(int, space.shape))}
    low, high = space.low, space.high
    if not bounds and low.size:
        low, high = low.min(keepdims=True), high.max(keepdims=True)
    box = {"type": "Box", "shape": list(map(int, space.shape)), "dtype": space.dtype.name}
    return box | {"low": _listed(low), "high": _listed(high)}


def _listed(bound: NDArray[Any]) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in bound.ravel().tolist()]


def _space(described: Any) -> Space:
    match described["type"]:
        case "Dict":
            return spaces.Dict([(key, _space(part)) for key, part in described["parts"]])
        case "Tuple":
            return spaces.Tuple(map(_space, described["parts"]))
        case "Discrete":
            return spaces.Discrete(described["n"], start=described["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(described["n"], start=described["start"])
    shape = tuple(described["shape"])
    limits.check_count("The space", "observed values", math.prod(shape))
    if described["type"] == "MultiBinary":
        return spaces.MultiBinary(shape)
    dtype = np.dtype(described["dtype"]).type
    low, high = (
        np.resize([missing if value is None else value for value in described[name]], shape)
        for name, missing in [("low", -np.inf), ("high", np.inf)]
    )
    return spaces.Box(low.astype(dtype), high.astype(dtype), shape, dtype)
