"""Tilt a plate to keep a ball on it. All plates are one `AgentBatch`.

Observations: the plate's tilt (x, z), then the ball's position and velocity (x, y, z each).
Actions: how fast to tilt towards +x and +z.
Rewards: 0.1 a step for up to 1000 steps, and -1 when the ball rolls off.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.game import Academy, Actions, AgentBatch, Behavior
from tiltyard.games.drawing import BLUE, FLOOR, GOLD, Canvas, Picture

BEHAVIOR = Behavior("Ball", observations=8, continuous=2)
DT = 0.1  # seconds in a step
GRAVITY = 9.81
ROLLING = 5 / 7  # the part of gravity's pull that moves a solid ball; the rest spins it
TILT_SPEED = 0.5  # radians a second
MAX_TILT = 0.45  # radians
PLATE_RADIUS = 3.0
START_LOW = (-0.2, -0.2, -1.2, 1.0, -1.2, -0.3, 0.0, -0.3)
START_HIGH = (0.2, 0.2, 1.2, 2.0, 1.2, 0.3, 0.0, 0.3)


class Balls(AgentBatch):
    """`count` plates. `tilt`, `position` and `velocity` are views of `state`."""

    def __init__(self, count: int) -> None:
        super().__init__(BEHAVIOR, count, max_step=1000)
        self.state = np.zeros((count, 8))
        self.tilt, self.position, self.velocity = np.split(self.state, [2, 5], axis=1)

    def on_episode_begin(self, rows: NDArray[Any]) -> None:
        self.state[rows] = self.academy.rng.uniform(START_LOW, START_HIGH, (len(rows), 8))

    def collect_observations(self) -> NDArray[Any]:
        return self.state

    def on_action_received(self, actions: Actions) -> None:
        tilt, position, velocity = self.tilt, self.position, self.velocity
        tilt += TILT_SPEED * DT * actions.continuous.clip(-1, 1)
        tilt.clip(-MAX_TILT, MAX_TILT, out=tilt)
        rolling = position[:, 1:2] == 0
        velocity[:, ::2] += ROLLING * GRAVITY * DT * np.sin(tilt) * rolling
        velocity[:, 1] -= GRAVITY * DT
        position += DT * velocity
        landed = position[:, 1] <= 0
        position[landed, 1] = velocity[landed, 1] = 0
        fell = np.hypot(position[:, 0], position[:, 2]) > PLATE_RADIUS
        self.add_reward(np.where(fell, -1, 0.1))
        self.end_episode(fell)

    def heuristic(self, actions: Actions) -> None:
        wanted = -0.1 * self.position[:, ::2] - 0.2 * self.velocity[:, ::2]
        actions.continuous[:] = ((wanted - self.tilt) / (TILT_SPEED * DT)).clip(-1, 1)

    def draw(self) -> Picture:
        """The first plate from above. The line points downhill."""
        canvas = Canvas(3.4)
        x, height, z = self.position[0]
        canvas.circle((0, 0), PLATE_RADIUS, FLOOR)
        canvas.line((0, 0), self.tilt[0] / MAX_TILT * 2, GOLD, 3)
        canvas.circle((x, z), 0.35 + 0.1 * height, BLUE)
        return canvas.picture()


def make(academy: Academy) -> Balls:
    return academy.add(Balls(len(academy.areas(12))))
