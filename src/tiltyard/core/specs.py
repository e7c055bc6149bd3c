"""What the agents of a behavior see and do."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np

SPACES_KEY = "tiltyard.spaces"  # in the metadata of a model

Release = tuple[int, ...] | None  # of the Unity package; an unknown one counts as the newest
ImageOrder = Literal["auto", "hwc", "chw"]  # of the values of an uncompressed image


@dataclass(frozen=True)
class ObservationSpec:
    """One sensor: a vector (size), entities (count, features) or an image (C, H, W)."""

    shape: tuple[int, ...]
    name: str = field(default="", compare=False)
    goal: bool = False
    as_bytes: bool = False
    """Values are uint8, where 255 stands for 1.0. Otherwise they are float32."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def row_bytes(self) -> int:
        return self.size * (1 if self.as_bytes else 4)

    @property
    def dtype(self) -> type[np.uint8 | np.float32]:
        return np.uint8 if self.as_bytes else np.float32


@dataclass(frozen=True)
class ActionSpec:
    """The number of continuous actions, and the number of choices in each discrete branch."""

    continuous: int = 0
    branches: tuple[int, ...] = ()

    @property
    def choices(self) -> int:
        """The width of a mask: the choices of all branches, side by side."""
        return sum(self.branches)

    @property
    def columns(self) -> int:
        """The width of an action as one row: the continuous values, then an index a branch."""
        return self.continuous + len(self.branches)

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Where each branch starts and ends within a mask."""
        return list(pairwise(accumulate(self.branches, initial=0)))


@dataclass(frozen=True)
class BehaviorSpec:
    """The sensors and the actions that all agents of a behavior have."""

    observations: tuple[ObservationSpec, ...]
    actions: ActionSpec
    release: Release = field(default=None, compare=False)
    spaces: str | None = field(default=None, compare=False, repr=False)
    """The spaces of a Gymnasium or PettingZoo agent as JSON, for the model's metadata."""

    @cached_property
    def row_bytes(self) -> int:
        """The size of one agent's observations and action mask."""
        return sum(sensor.row_bytes for sensor in self.observations) + self.actions.choices

    def __str__(self) -> str:
        shapes = [list(sensor.shape) for sensor in self.observations]
        return (
            f"observations {shapes}, {self.actions.continuous} continuous actions, "
            f"discrete branches {list(self.actions.branches)}"
        )


def behavior_name(key: str) -> str:
    """The name in a configuration, from the `Name?team=0` that a game sends."""
    return key.rpartition("?team=")[0] or key


def team_of(key: str) -> int:
    """The team in a key such as `Name?team=1`, or 0 if it names none."""
    match = re.search(r"\?team=(-?[0-9]{1,10})$", key)
    return int(match[1]) if match else 0
