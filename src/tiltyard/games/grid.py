"""Reach the green cell or the red one, whichever a goal signal asks for.

Observations: a camera's picture of the board, and the goal signal.
Actions: one of four moves. Those that leave the board are masked.
Rewards: 1 on the right cell, -1 on the wrong one, and -0.01 a step.
"""

import numpy as np

from tiltyard.game import Academy, ActionMask, Actions, Agent, Behavior, CameraSensor, VectorSensor
from tiltyard.games.cells import first_move, neighbours
from tiltyard.games.drawing import BLUE, FLOOR, GREEN, RED, Canvas, Picture

SIZE = 5
BOARD = [(x, y) for x in range(SIZE) for y in range(SIZE)]
COLOURS = (GREEN, RED)


class Seeker(Agent):
    """An agent on a board of its own."""

    def __init__(self) -> None:
        self.goal = VectorSensor(2, goal=True)
        camera = CameraSensor(self.render, width=8 * SIZE, height=8 * SIZE)
        super().__init__(Behavior("Grid", branches=[4]), sensors=[camera, self.goal], max_step=50)

    def on_episode_begin(self) -> None:
        rng = self.academy.rng
        self.cell, *self.targets = (BOARD[i] for i in rng.choice(len(BOARD), 3, replace=False))
        self.wanted = int(rng.integers(2))

    def render(self) -> Picture:
        pixels = np.zeros((SIZE, SIZE, 3), np.uint8)
        for (x, y), colour in zip([*self.targets, self.cell], [*COLOURS, BLUE], strict=True):
            pixels[SIZE - 1 - y, x] = colour
        return pixels

    def collect_observations(self, sensor: VectorSensor) -> None:
        self.goal.add_one_hot(self.wanted, 2)

    def mask_actions(self, mask: ActionMask) -> None:
        mask.forbid(0, *(move for move, to in enumerate(neighbours(self.cell)) if to not in BOARD))

    def on_action_received(self, actions: Actions) -> None:
        cell = neighbours(self.cell)[actions.discrete[0]]
        if cell in BOARD:
            self.cell = cell
        self.add_reward(-0.01)
        if self.cell in self.targets:
            self.add_reward(1 if self.cell == self.targets[self.wanted] else -1)
            self.end_episode()

    def heuristic(self, actions: Actions) -> None:
        free = set(BOARD) - set(self.targets)
        actions.discrete[0] = first_move(self.cell, self.targets[self.wanted], free)

    def draw(self) -> Picture:
        canvas = Canvas(3.1, (2, 2.3))
        for cell in BOARD:
            colour = COLOURS[self.targets.index(cell)] if cell in self.targets else FLOOR
            canvas.box(cell, 0.92, 0.92, colour)
        canvas.circle(self.cell, 0.35, BLUE)
        canvas.text((2, 4.95), f"go to {('green', 'red')[self.wanted]}", COLOURS[self.wanted])
        return canvas.picture()


def make(academy: Academy) -> Seeker:
    seekers = [academy.add(Seeker()) for _ in academy.areas(8)]
    return seekers[0]
