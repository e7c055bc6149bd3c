"""Fetch the key from one end of a maze, and leave by the exit at the other.

Observations: the agent's column and row, and whether it has the key.
Actions: one of four moves.
Rewards: 1 at the exit within 150 steps, and nothing before. Random moves almost never find it.
"""

from tiltyard.game import Academy, Actions, Agent, Behavior, VectorSensor
from tiltyard.games.cells import first_move, neighbours
from tiltyard.games.drawing import BLUE, FLOOR, GOLD, GREEN, Canvas, Picture

PLAN = """
K..#...
##.#.#.
...#.#E
.###.##
...S...
.###.#.
...#.#.
""".split()  # noqa: SIM905
SIZE = len(PLAN)
MARKS = {(x, y): mark for y, row in enumerate(reversed(PLAN)) for x, mark in enumerate(row)}
FREE = {cell for cell, mark in MARKS.items() if mark != "#"}
START, KEY, EXIT = (next(cell for cell in FREE if MARKS[cell] == mark) for mark in "SKE")


class Explorer(Agent):
    """An agent in a maze of its own. In `PLAN`, S is the start, K the key and E the exit."""

    def __init__(self) -> None:
        super().__init__(Behavior("Maze", observations=2 * SIZE + 1, branches=[4]), max_step=150)

    def on_episode_begin(self) -> None:
        self.cell = START
        self.has_key = False

    def collect_observations(self, sensor: VectorSensor) -> None:
        sensor.add_one_hot(self.cell[0], SIZE)
        sensor.add_one_hot(self.cell[1], SIZE)
        sensor.add(self.has_key)

    def on_action_received(self, actions: Actions) -> None:
        cell = neighbours(self.cell)[actions.discrete[0]]
        if cell in FREE:
            self.cell = cell
        self.has_key |= self.cell == KEY
        if self.has_key and self.cell == EXIT:
            self.add_reward(1)
            self.end_episode()

    def heuristic(self, actions: Actions) -> None:
        actions.discrete[0] = first_move(self.cell, EXIT if self.has_key else KEY, FREE)

    def draw(self) -> Picture:
        canvas = Canvas(SIZE / 2 + 0.3, (SIZE // 2, SIZE // 2))
        for cell in FREE:
            canvas.box(cell, 1, 1, GREEN if cell == EXIT else FLOOR)
        canvas.circle(self.cell, 0.35, BLUE)
        canvas.circle(self.cell if self.has_key else KEY, 0.2, GOLD)
        return canvas.picture()


def make(academy: Academy) -> Explorer:
    explorers = [academy.add(Explorer()) for _ in academy.areas(12)]
    return explorers[0]
