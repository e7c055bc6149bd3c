"""Games seen by a camera.

It needs `outside_games`.
"""

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import TimeLimit, TransformObservation
from outside_games import minatar, register

BLUE, GREEN, RED, WHITE = (40, 40, 230), (40, 220, 40), (230, 40, 40), (255, 255, 255)


def filmed_breakout() -> gymnasium.Env:
    """Each kind of object has a color, and each cell has 4x4 pixels."""

    def image(cells: np.ndarray) -> np.ndarray:
        colors = (cells @ np.array([BLUE, WHITE, RED, GREEN])).clip(0, 255)
        return colors.astype(np.uint8).repeat(4, axis=0).repeat(4, axis=1)

    return TransformObservation(minatar("breakout"), image, Box(0, 255, (40, 40, 3), np.uint8))


class Reach(gymnasium.Env):
    """Steer the blue disc to the green one, for 1. The red one gives -1, and a step -0.01."""

    observation_space = Box(0, 255, (48, 48, 3), np.uint8)
    action_space = Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.discs = self.np_random.uniform(5, 43, (3, 2))
        return self.image(), {}

    def step(self, action: np.ndarray) -> tuple:
        self.discs[0] = (self.discs[0] + 3 * action).clip(3, 45)
        on_green, on_red = np.linalg.norm(self.discs[1:] - self.discs[0], axis=1) < 5
        reward = 1.0 if on_green else -1.0 if on_red else -0.01
        return self.image(), reward, bool(on_green or on_red), False, {}

    def image(self) -> np.ndarray:
        y, x = np.indices((48, 48))
        tiles = np.where((x // 12 + y // 12) % 2, 90, 120)
        image = np.dstack([tiles] * 3).astype(np.uint8)
        for (row, column), color in zip(self.discs, (BLUE, GREEN, RED), strict=True):
            image[(y - row) ** 2 + (x - column) ** 2 < 9] = color
        return image


register({"Filmed": filmed_breakout, "Reach": lambda: TimeLimit(Reach(), 60)})
