"""Tilt a plate to keep a ball on it.

Observation: the plate's tilt (x, z), then the ball's position and velocity (x, y, z each).
Actions: how fast to tilt towards +x and +z.
Reward: 0.1 for each decision that keeps the ball on, -1 when it rolls off. An episode is
interrupted after 1000 decisions, so the best return is 100. The game is solved at 95.
"""

from collections.abc import Mapping

import numpy as np

from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Floats, Ints, Report, Steps

KEY = "Ball?team=0"
SPEC = BehaviorSpec((ObservationSpec((8,), "VectorSensor_size8"),), ActionSpec(continuous=2))
AGENTS = 12
MAX_DECISIONS = 1000

DT = 0.1  # seconds between decisions
GRAVITY = 9.81
ROLLING = 5 / 7  # the share of gravity's pull that moves a solid ball; the rest spins it
TILT_SPEED, MAX_TILT = 0.5, 0.45  # radians a second, radians
PLATE_RADIUS = 3.0


class Ball:
    def __init__(self, copies: int, seed: int) -> None:
        n = AGENTS * copies
        self._rng = np.random.default_rng(seed)
        self._agents = np.arange(n, dtype=np.int32)
        self._age = np.zeros(n, np.int32)
        self._state = np.zeros((n, 8), np.float32)
        self._tilt, self._position, self._velocity = np.split(self._state, [2, 5], axis=1)

    def reset(self) -> Report:
        self._drop_new_balls(self._agents)
        return Report({KEY: SPEC}, {KEY: self._asking(np.zeros(len(self._agents), np.float32))})

    def step(self, actions: Mapping[str, Actions]) -> Report:
        tilt, position, velocity = self._tilt, self._position, self._velocity
        tilt += TILT_SPEED * DT * actions[KEY].continuous
        tilt.clip(-MAX_TILT, MAX_TILT, out=tilt)
        rolling = position[:, 1:2] == 0
        velocity[:, ::2] += ROLLING * GRAVITY * DT * np.sin(tilt) * rolling
        velocity[:, 1] -= GRAVITY * DT
        position += DT * velocity
        landed = position[:, 1] <= 0
        position[landed, 1] = velocity[landed, 1] = 0
        self._age += 1

        fell = np.hypot(position[:, 0], position[:, 2]) > PLATE_RADIUS
        reward = np.where(fell, np.float32(-1), np.float32(0.1))
        ended = np.flatnonzero(fell | (self._age >= MAX_DECISIONS))
        terminals = {}
        if len(ended):
            last = (self._state[ended],)
            terminals[KEY] = Steps.plain(SPEC, ended, last, reward[ended], ~fell[ended])
            self._drop_new_balls(ended)
            reward[ended] = 0
        return Report({KEY: SPEC}, {KEY: self._asking(reward)}, terminals)

    def close(self) -> None:
        """There is nothing to release."""

    def _drop_new_balls(self, agents: Ints) -> None:
        low = [-0.2, -0.2, -1.2, 1.0, -1.2, -0.3, 0.0, -0.3]
        high = [0.2, 0.2, 1.2, 2.0, 1.2, 0.3, 0.0, 0.3]
        self._state[agents] = self._rng.uniform(low, high, (len(agents), 8))
        self._age[agents] = 0

    def _asking(self, reward: Floats) -> Steps:
        interrupted = np.zeros(len(reward), bool)
        return Steps.plain(SPEC, self._agents, (self._state.copy(),), reward, interrupted)
