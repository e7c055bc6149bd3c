"""Eat food and avoid poison, seeing only by rays.

Actions: the speed and the turn, and whether the mouth is open. The agent eats only with an open
mouth, and then moves at half the speed.
Rewards: 1 for food and -1 for poison, over 200 steps.
"""

import math

import numpy as np

from tiltyard.game import Academy, Actions, Agent, Behavior, RaySensor, Shapes2D
from tiltyard.games.drawing import BLUE, FLOOR, GREEN, RED, WHITE, Canvas, Picture

EDGE = 10.0
FOOD, POISON = 8, 5  # how many items of each
SPEED, TURN = 0.8, 0.6  # the distance and the radians in one step
RADIUS, BITE = 0.5, 1.2  # of an item, and of the circle in which the agent eats
CORNERS = EDGE * np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])


class Forager(Agent):
    """An agent in a walled square of its own, with its own food and poison."""

    def __init__(self) -> None:
        self.items = np.zeros((FOOD + POISON, 2))
        self.position, self.heading = np.zeros(2), 0.0
        world = Shapes2D()
        world.add_circles(self.items[:FOOD], RADIUS, "food")
        world.add_circles(self.items[FOOD:], RADIUS, "poison")
        world.add_walls(np.stack([CORNERS, np.roll(CORNERS, 1, axis=0)], axis=1), "wall")
        rays = RaySensor(
            world, lambda: (self.position, self.heading), ["food", "poison"], length=15, radius=0.4
        )
        super().__init__(Behavior("Food", continuous=2, branches=[2]), sensors=[rays], max_step=200)

    def on_episode_begin(self) -> None:
        self.items[:] = self.anywhere(len(self.items))
        self.position = np.zeros(2)
        self.heading = self.academy.rng.uniform(-math.pi, math.pi)

    def anywhere(self, count: int) -> np.typing.NDArray[np.float64]:
        return self.academy.rng.uniform(1 - EDGE, EDGE - 1, (count, 2))

    def on_action_received(self, actions: Actions) -> None:
        speed, turn = actions.continuous.clip(-1, 1)
        mouth_open = actions.discrete[0]
        self.heading += TURN * turn
        stride = SPEED * speed * (0.5 if mouth_open else 1)
        step = stride * np.array([math.cos(self.heading), math.sin(self.heading)])
        self.position = (self.position + step).clip(RADIUS - EDGE, EDGE - RADIUS)
        if mouth_open:
            for item in np.flatnonzero(np.hypot(*(self.items - self.position).T) < BITE):
                self.add_reward(1 if item < FOOD else -1)
                self.items[item] = self.anywhere(1)

    def heuristic(self, actions: Actions) -> None:
        offsets = self.items - self.position
        distances = np.hypot(*offsets.T)
        nearest = distances[:FOOD].argmin()
        turn = math.remainder(math.atan2(*offsets[nearest, ::-1]) - self.heading, math.tau)
        actions.continuous[:] = max(math.cos(turn), 0), np.clip(turn / TURN, -1, 1)
        actions.discrete[0] = distances[nearest] < BITE + SPEED / 2

    def draw(self) -> Picture:
        canvas = Canvas(EDGE + 0.5)
        canvas.box((0, 0), 2 * EDGE, 2 * EDGE, FLOOR)
        for i, item in enumerate(self.items):
            canvas.circle(item, RADIUS, GREEN if i < FOOD else RED)
        canvas.circle(self.position, 0.7, BLUE)
        nose = self.position + BITE * np.array([math.cos(self.heading), math.sin(self.heading)])
        canvas.line(self.position, nose, WHITE)
        return canvas.picture()


def make(academy: Academy) -> Forager:
    foragers = [academy.add(Forager()) for _ in academy.areas(8)]
    return foragers[0]
