"""What the two protocols of 2017 and 2018 have in common. A behavior was then called a brain."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tiltyard.core import limits
from tiltyard.core.errors import GameError


class Camera(NamedTuple):
    width: int
    height: int
    grey: bool


class Brain(NamedTuple):
    external: bool  # Python decides for it
    state_size: int  # a discrete state is one number below this
    stacked: int
    discrete_state: bool
    cameras: tuple[Camera, ...]
    action_size: int  # a discrete action is one number below this
    discrete_action: bool
    action_descriptions: tuple[str, ...]
    memory_size: int

    @property
    def action_columns(self) -> int:
        return 1 if self.discrete_action else self.action_size


class Academy(NamedTuple):
    version: str
    name: str
    log_path: str
    brains: dict[str, Brain]
    parameters: dict[str, float]


class BrainState(NamedTuple):
    """All agents of one brain. One that is done has already begun its next episode."""

    agents: list[int]
    vectors: NDArray[np.float64]  # [n, size]
    images: list[NDArray[np.uint8]]  # [n, height, width, 3] for each camera
    texts: list[str]
    memories: NDArray[np.float64]
    rewards: list[float]
    done: list[bool]
    max_reached: list[bool]
    previous_actions: NDArray[np.float64]
    previous_texts: list[str]


class Orders(NamedTuple):
    """For all agents of one brain, those that are done included."""

    actions: NDArray[Any]  # [n, action columns]
    memories: NDArray[Any]  # [n, any]
    values: Sequence[float]
    texts: Sequence[str]

    @classmethod
    def only(cls, actions: NDArray[Any], brain: Brain) -> "Orders":
        n = len(actions)
        return cls(actions, np.zeros((n, brain.memory_size)), [0.0] * n, [""] * n)


class Codec(Protocol):
    """Made from the game's first message."""

    academy: Academy

    def welcome(self, seed: int) -> bytes | None:
        """The answer to that message, after which the game asks again. None if it takes none."""

    def reset(self, training: bool, parameters: Mapping[str, float]) -> bytes: ...

    def step(self, orders: Mapping[str, Orders]) -> bytes: ...

    def read(self, request: bytes) -> tuple[bool, dict[str, BrainState]]:
        """Whether the whole scene is done and needs a reset, and the brains. May raise GameQuit."""


def pictures(pngs: Sequence[bytes], camera: Camera) -> NDArray[np.uint8]:
    shape = len(pngs), camera.height, camera.width, 3
    if min(shape) < 0 or math.prod(max(side, 1) for side in shape) > limits.STEP_BYTES:
        raise GameError(f"The game's images, of the shape {shape}, are beyond the limit of 2 GiB.")
    result = np.zeros(shape, np.uint8)
    try:
        for row, png in zip(result, pngs, strict=True):
            with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
                if image.size != (camera.width, camera.height):
                    raise OSError("of another size")
                row[:] = np.asarray(image.convert("RGB"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise GameError(
            f"The game sent no {camera.width}x{camera.height} PNG for its camera."
        ) from error
    return result


def table(rows: Sequence[Sequence[float]]) -> NDArray[np.float64]:
    """Short rows are padded with zeros."""
    result = np.zeros((len(rows), max(map(len, rows), default=0)))
    for padded, row in zip(result, rows, strict=True):
        padded[: len(row)] = row[:]
    return result
