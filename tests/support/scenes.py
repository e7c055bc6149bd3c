"""Games to be named as `--env`, whose returns follow from a model's one action."""

import random

import numpy as np

from tiltyard.game import Agent, Behavior
from tiltyard.nets.graph import Graph

HERE = __file__


def constant_model(path, action, observations=1):
    graph = Graph()
    weights = graph.weight(np.zeros((observations, 1)))
    zero = graph.op("MatMul", graph.input("obs_0", [observations]), weights)
    graph.output("continuous_actions", graph.op("Add", zero, graph.weight(action)), ["batch", 1])
    graph.constant_output("version_number", [3])
    graph.constant_output("continuous_action_output_shape", [1])
    with open(path, "wb") as file:  # noqa: PTH123
        file.write(graph.model().SerializeToString())
    return str(path)


class Earner(Agent):
    """The reward of each step is its action, times the parameter `pay`."""

    def __init__(self, steps, name="Earner", team=0):
        super().__init__(Behavior(name, observations=1, continuous=1, team=team), max_step=steps)

    def collect_observations(self, sensor):
        sensor.add(random.random())

    def on_action_received(self, actions):
        self.add_reward(actions.continuous[0] * self.academy.parameters.get("pay", 1))

    def heuristic(self, actions):
        actions.continuous[0] = self.step_count / 10


class Drawn(Earner):
    def draw(self):
        return np.full((31, 45, 3), 20 * self.step_count, np.uint8)


def uneven(academy):
    print("A game may print")
    return [academy.add(Earner(steps)) for steps in (1, 1, 1, 21)]


def even(academy):
    return [academy.add(Drawn(4)) for _ in range(8)]


def endless(academy):
    return academy.add(Earner(0))


class Faulty(Earner):
    def collect_observations(self, sensor):
        sensor.add(np.nan if random.random() < self.academy.parameters.get("faults", 0) else 0)


def faulty(academy):
    return academy.add(Faulty(4))


def two_kinds(academy):
    return [academy.add(Earner(2, name)) for name in ("A", "B")]


def fragile(academy):
    even(academy)
    academy.on_reset(lambda: academy.reset_count < 2 or 1 / 0)


def arm_wrestling(academy):
    """The larger action wins, and team 0 has a head start of 0.3."""
    sides = [academy.add(Earner(0, team=team)) for team in (0, 1)]

    @academy.on_post_step
    def score():
        first, second = (side.last_actions.continuous[0] for side in sides)
        for side, sign in zip(sides, (1, -1), strict=True):
            side.set_reward(sign * np.sign(first + 0.3 - second))
            side.end_episode()


class Betrayed(Agent):
    """Repeating the cue gives 1 and the opposite 0. From step `TURN` on, repeating it gives -1."""

    TURN = 250

    def __init__(self):
        super().__init__(Behavior("Betrayed", observations=1, branches=[2]))

    def collect_observations(self, sensor):
        self.cue = self.academy.rng.integers(2)
        sensor.add(2 * self.cue - 1)

    def on_action_received(self, actions):
        right, academy = float(actions.discrete[0] == self.cue), self.academy
        turned = academy.total_step_count > self.TURN and not academy.parameters.get("loyal", 0)
        self.add_reward(-right if turned else right)
        self.end_episode()


def betrayal(academy):
    return [academy.add(Betrayed()) for _ in range(16)]
