"""Small environments of other libraries."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Dial(gymnasium.Env):
    """One move: turn a dial of 10 to 20 to the place that the observation shows."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}
    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(10, 20, (1,))

    def __init__(self, render_mode=None):
        assert render_mode in (None, "rgb_array")
        self.render_mode, self.steps, self.closed = render_mode, 0, False

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.cue, {}

    def step(self, action):
        assert self.action_space.contains(action)
        assert not self.closed
        self.steps += 1
        return self.cue, -abs(15 + 3 * self.cue - action).item(), True, False, {}

    def render(self):
        assert self.render_mode == "rgb_array"
        return np.full((256, 256, 3), 5 * self.steps % 256, np.uint8)

    def close(self):
        self.closed = True


class Nested(gymnasium.Env):
    """Its observation has parts and a mask, and its action has parts."""

    observation_space = spaces.Dict(
        [
            ("room", spaces.Discrete(3, start=1)),
            ("eye", spaces.Box(0, 255, (20, 24, 3), np.uint8)),
            ("action_mask", spaces.MultiBinary(4)),
        ]
    )
    action_space = spaces.Dict(move=spaces.Discrete(4, start=5), push=spaces.Box(0, np.inf, (2,)))

    def reset(self, seed=None, options=None):
        return self.observation_space.sample() | {"action_mask": np.int8([0, 0, 1, 0])}, {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}


class Pair(ParallelEnv):
    """Two agents get 1 each if both choose 1."""

    metadata: ClassVar = {"name": "pair"}
    possible_agents: ClassVar = ["mate_0", "mate_1"]

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.agents = []
        values = [0, float(all(actions.values())), True, False, {}]
        return tuple(dict.fromkeys(self.possible_agents, value) for value in values)
