"""Walk down a hallway, and at its end turn the way that a sign at its start pointed.

Observations: the sign while the agent is beside it, and how far the agent has come.
Actions: ahead, left or right.
Rewards: 1 for the right turn, -1 for the wrong one, and -0.01 a step. Without memory the mean
return is below 0.
"""

from tiltyard.game import Academy, Actions, Agent, Behavior, VectorSensor
from tiltyard.games.drawing import BLUE, FLOOR, GOLD, GREEN, RED, Canvas, Picture

LENGTH = 6
AHEAD, LEFT, RIGHT = range(3)


class Walker(Agent):
    """An agent in a hallway of its own."""

    def __init__(self) -> None:
        super().__init__(Behavior("Hallway", observations=4, branches=[3]), max_step=40)

    def on_episode_begin(self) -> None:
        self.place = 0
        self.sign = int(self.academy.rng.choice([LEFT, RIGHT]))

    def collect_observations(self, sensor: VectorSensor) -> None:
        sensor.add_one_hot(self.sign - LEFT if self.place == 0 else -1, 2)
        sensor.add(self.place / LENGTH, self.place == LENGTH)

    def on_action_received(self, actions: Actions) -> None:
        self.add_reward(-0.01)
        if actions.discrete[0] == AHEAD:
            self.place = min(self.place + 1, LENGTH)
        elif self.place == LENGTH:
            self.add_reward(1 if actions.discrete[0] == self.sign else -1)
            self.end_episode()

    def heuristic(self, actions: Actions) -> None:
        actions.discrete[0] = self.sign if self.place == LENGTH else AHEAD

    def draw(self) -> Picture:
        canvas = Canvas(4, (0, LENGTH / 2))
        side = -1 if self.sign == LEFT else 1
        for place in range(LENGTH + 1):
            canvas.box((0, place), 0.92, 0.92, FLOOR)
        canvas.box((side, LENGTH), 0.92, 0.92, GREEN)
        canvas.box((-side, LENGTH), 0.92, 0.92, RED)
        canvas.text((1.8, 0), "left" if side < 0 else "right", GOLD if self.place == 0 else FLOOR)
        canvas.circle((0, self.place), 0.35, BLUE)
        return canvas.picture()


def make(academy: Academy) -> Walker:
    walkers = [academy.add(Walker()) for _ in academy.areas(12)]
    return walkers[0]
