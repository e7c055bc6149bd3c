"""What the two protocols of 2017 and 2018 have in common. A behavior was then called a brain."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiltyard.core import limits
from tiltyard.core.errors import GameError
from tiltyard.wire import images


class Camera(NamedTuple):
    """The size of a visual observation."""

    width: int
    height: int
    grey: bool

    def read_images(self, pngs: Sequence[bytes]) -> NDArray[np.uint8]:
        """Decode the PNG files of n agents to [n, height, width, 3]."""
        shape = len(pngs), self.height, self.width, 3
        if min(shape) < 0 or math.prod(max(side, 1) for side in shape) > limits.STEP_BYTES:
            raise GameError(
                f"The game's images, of the shape {shape}, are beyond the limit of 2 GiB."
            )
        result = np.zeros(shape, np.uint8)
        try:
            for row, png in zip(result, pngs, strict=True):
                row[:] = images.read_png(png, "camera", self.width, self.height).transpose(1, 2, 0)
        except ValueError as error:
            raise GameError(
                f"The game sent no {self.width}x{self.height} PNG for its camera."
            ) from error
        return result


class Brain(NamedTuple):
    """What the agents of one brain observe, and which actions they have."""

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
    """What a game says about itself in its first message."""

    version: str
    name: str
    log_path: str
    brains: dict[str, Brain]
    parameters: dict[str, float]


class BrainState(NamedTuple):
    """One step of a brain's agents. An agent that is done has already begun its next episode."""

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


class BrainActions(NamedTuple):
    """The answer for all agents of one brain, including those that are done."""

    actions: NDArray[Any]  # [n, action columns]
    memories: NDArray[Any]  # [n, any]
    values: Sequence[float]
    texts: Sequence[str]
