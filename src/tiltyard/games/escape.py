"""Three agents are locked in with a dragon. Whoever touches it dies with it, and the door opens.

Observations: where the dragon and the door are, and whether the door is open.
Actions: the velocity.
Rewards: 1 for the group when a survivor reaches the door within 60 steps. So the agent that dies
must learn from a reward that it never sees. Over all three agents the best mean return is 2/3.
"""

import numpy as np

from tiltyard.game import Academy, Actions, Agent, AgentGroup, Behavior, VectorSensor
from tiltyard.games.drawing import BLUE, FLOOR, GOLD, GREEN, RED, Canvas, Picture

EDGE, SPEED, REACH = 5.0, 0.5, 0.8
MAX_STEPS = 60
DOOR = np.array([0, EDGE])


class Prisoner(Agent):
    """One of the three agents in a room."""

    def __init__(self, room: "Room") -> None:
        super().__init__(Behavior("Escape", observations=5, continuous=2))
        self.room = room
        self.position = np.zeros(2)

    def collect_observations(self, sensor: VectorSensor) -> None:
        dragon = (self.room.dragon - self.position) * (not self.room.open)
        sensor.add(dragon / EDGE, (DOOR - self.position) / EDGE, self.room.open)

    def on_action_received(self, actions: Actions) -> None:
        self.position = (self.position + SPEED * actions.continuous.clip(-1, 1)).clip(-EDGE, EDGE)

    def heuristic(self, actions: Actions) -> None:
        hero = not self.room.open and self is self.room.nearest_to(self.room.dragon)
        target = self.room.dragon if hero else DOOR
        actions.continuous[:] = ((target - self.position) / SPEED).clip(-1, 1)


class Room:
    """One training area. It owns the group, and begins and ends the episodes."""

    def __init__(self, academy: Academy) -> None:
        self.rng = academy.rng
        self.group = AgentGroup()
        self.prisoners = [academy.add(Prisoner(self)) for _ in range(3)]
        academy.on_reset(self.reset)
        academy.on_post_step(self.step)

    def reset(self) -> None:
        self.dragon = self.rng.uniform(-EDGE, EDGE, 2)
        self.open = False
        self.steps = 0
        for prisoner in self.prisoners:
            prisoner.position = self.rng.uniform(-EDGE, EDGE, 2)
            prisoner.enable()
            self.group.add(prisoner)

    def nearest_to(self, place: np.typing.NDArray[np.float64]) -> Prisoner:
        alive = [prisoner for prisoner in self.prisoners if prisoner.enabled]
        return min(alive, key=lambda prisoner: float(np.hypot(*(prisoner.position - place))))

    def step(self) -> None:
        self.steps += 1
        target = DOOR if self.open else self.dragon
        nearest = self.nearest_to(target)
        arrived = np.hypot(*(nearest.position - target)) < REACH
        if arrived and self.open:
            self.group.add_reward(1)
            self.group.end_episode()
            self.reset()
        elif arrived:
            self.open = True
            nearest.disable()
        elif self.steps >= MAX_STEPS:
            self.group.interrupt_episode()
            self.reset()

    def draw(self) -> Picture:
        canvas = Canvas(EDGE + 1)
        canvas.box((0, 0), 2 * EDGE + 0.8, 2 * EDGE + 0.8, FLOOR)
        canvas.box((0, EDGE + 0.4), 2, 0.6, GREEN if self.open else GOLD)
        if not self.open:
            canvas.circle(self.dragon, REACH, RED)
        for prisoner in self.prisoners:
            if prisoner.enabled:
                canvas.circle(prisoner.position, 0.4, BLUE)
        return canvas.picture()


def make(academy: Academy) -> Room:
    rooms = [Room(academy) for _ in academy.areas(8)]
    return rooms[0]
