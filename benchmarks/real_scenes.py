"""Games at the sizes of Unity's own examples, whose steps cost almost nothing. See scenes.py.

Each writes `steps.txt`: the time of its start, and then the time and mean reward of every step.
"""

import time
from pathlib import Path

import numpy as np

from tiltyard.game import Agent, AgentBatch, Behavior, CameraSensor

SIDE, BLOCK = 84, 12
SLOW_STEP_S = 0.0024  # for each agent, as in the median Unity scene


class Watcher(Agent):
    """It earns 1 for naming the quarter of the picture that shows a green block."""

    def __init__(self):
        self.reward = 0.0
        camera = CameraSensor(lambda: self.picture, width=SIDE, height=SIDE)
        super().__init__(Behavior("Camera", branches=[4]), sensors=[camera], max_step=50)

    def collect_observations(self, sensor):
        rng, half = self.academy.rng, SIDE // 2
        self.quarter = rng.integers(4)
        y, x = rng.integers(half - BLOCK, size=2) + half * np.array(divmod(self.quarter, 2))
        self.picture = np.full((SIDE, SIDE, 3), 40, np.uint8)
        self.picture[y : y + BLOCK, x : x + BLOCK] = 60, 220, 90

    def on_action_received(self, actions):
        self.reward = float(actions.discrete[0] == self.quarter)
        self.add_reward(self.reward)


class Mimics(AgentBatch):
    """Each action should follow one of the observations. The reward is 1 less the error."""

    def __init__(self, name, count, observations, actions):
        self.reward = 0.0
        behavior = Behavior(name, observations=observations, continuous=actions)
        super().__init__(behavior, count, max_step=100)

    def collect_observations(self):
        self.seen = self.academy.rng.uniform(-1, 1, (self.count, self.behavior.observations))
        return self.seen

    def on_action_received(self, actions):
        wanted = self.seen[:, : self.behavior.continuous]
        rewards = 1 - 2 * ((actions.continuous - wanted) ** 2).mean(1)
        self.reward = rewards.mean()
        self.add_reward(rewards)


def slow_down(academy, step_s):
    """With its own work, such as drawing and encoding, each step of the game takes `step_s`."""
    worked_until = time.process_time()

    @academy.on_post_step
    def wait():
        nonlocal worked_until
        if (left := step_s - (time.process_time() - worked_until)) > 0:
            time.sleep(left)
        worked_until = time.process_time()


def _play(academy, agents, step_s=0.0):
    file = Path("steps.txt").open("w", buffering=1)  # noqa: SIM115
    print(time.time(), file=file)
    slow_down(academy, step_s)

    @academy.on_post_step
    def log():
        print(time.time(), np.mean([agent.reward for agent in agents]), file=file)

    for agent in agents:
        academy.add(agent)


def camera(academy):
    _play(academy, [Watcher() for _ in range(9)])


def slow_camera(academy):
    _play(academy, [Watcher() for _ in range(9)], 9 * SLOW_STEP_S)


def small(academy):
    _play(academy, [Mimics("Small", 12, 8, 2)])


def walker(academy):
    _play(academy, [Mimics("Walker", 10, 243, 39)])


def ten_behaviors(academy):
    agents = [Mimics(f"Mimic{i}", 1, 8 + 6 * i, 1 + i % 4) for i in range(10)]
    _play(academy, agents, 10 * SLOW_STEP_S)
