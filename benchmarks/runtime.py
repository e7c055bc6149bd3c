"""The speed and memory of the game-side runtime, on `ball` with random actions.

    python benchmarks/runtime.py

The peer is Gymnasium's CartPole, a game of like cost, in its two forms: one Python object for each
environment, and arrays. Needs the `gym` extra.
"""

import contextlib
import math
import statistics
import time

import gymnasium
import numpy as np
import psutil

from tiltyard.core.steps import Actions
from tiltyard.game import Agent
from tiltyard.game.driven import DrivenGame
from tiltyard.games import ball

KEY, RUNS = "Ball?team=0", 3


class PlainBall(Agent):
    """The rules of `ball`, for one plate."""

    def on_episode_begin(self):
        self.state = self.academy.rng.uniform(ball.START_LOW, ball.START_HIGH).tolist()

    def collect_observations(self, sensor):
        sensor.add(*self.state)

    def on_action_received(self, actions):
        tilt_x, tilt_z, x, y, z, vx, vy, vz = self.state
        turn_x, turn_z = actions.continuous.tolist()
        tilt_x = min(
            max(tilt_x + ball.TILT_SPEED * ball.DT * turn_x, -ball.MAX_TILT), ball.MAX_TILT
        )
        tilt_z = min(
            max(tilt_z + ball.TILT_SPEED * ball.DT * turn_z, -ball.MAX_TILT), ball.MAX_TILT
        )
        pull = ball.ROLLING * ball.GRAVITY * ball.DT * (y == 0)
        vx, vy, vz = (
            vx + pull * math.sin(tilt_x),
            vy - ball.GRAVITY * ball.DT,
            vz + pull * math.sin(tilt_z),
        )
        x, y, z = x + ball.DT * vx, y + ball.DT * vy, z + ball.DT * vz
        self.state = [tilt_x, tilt_z, x, max(y, 0), z, vx, vy * (y > 0), vz]
        fell = math.hypot(x, z) > ball.PLATE_RADIUS
        self.add_reward(-1 if fell else 0.1)
        if fell:
            self.end_episode()


def plain(academy):
    for _ in academy.areas():
        academy.add(PlainBall(ball.BEHAVIOR, max_step=1000))


@contextlib.contextmanager
def ours(make, agents):
    """As a trainer in this process steps it: every step builds the arrays that a policy takes."""
    rng, no_choices = np.random.default_rng(0), np.zeros((agents, 0), np.int32)
    with contextlib.closing(DrivenGame(make, seed=0, num_areas=agents)) as game:
        game.reset()
        yield lambda: game.step({KEY: Actions(2 * rng.random((agents, 2), "f") - 1, no_choices)})


@contextlib.contextmanager
def theirs(mode, agents):
    rng = np.random.default_rng(0)
    with contextlib.closing(gymnasium.make_vec("CartPole-v1", agents, mode)) as envs:
        envs.reset(seed=0)
        yield lambda: envs.step(rng.integers(2, size=agents))


def speed(stepping, agents, steps):
    with stepping as step:
        started = time.perf_counter()
        for _ in range(steps // agents):
            step()
        return steps // agents * agents / (time.perf_counter() - started)


def growth(stepping, academy_steps):
    """Resident MB after the first tenth of the steps, and after all."""
    sizes = []
    with stepping as step:
        for _ in range(10):
            for _ in range(academy_steps // 10):
                step()
            sizes.append(psutil.Process().memory_info().rss / 2**20)
    return sizes[0], sizes[-1]


if __name__ == "__main__":
    print("| Form | Agents | Agent steps a second | Gymnasium's | Ratio |\n|---|---|---|---|---|")
    for form, make, mode, agents, steps in [
        ("`Agent`", plain, "sync", 12, 200_000),
        ("`Agent`", plain, "sync", 256, 200_000),
        ("`AgentBatch`", ball.make, "vector_entry_point", 4096, 10_000_000),
    ]:
        runs = [
            (speed(ours(make, agents), agents, steps), speed(theirs(mode, agents), agents, steps))
            for _ in range(RUNS)
        ]
        we, they = map(statistics.median, zip(*runs, strict=True))
        print(f"| {form} | {agents:,} | {we:,.0f} | {they:,.0f} | {we / they:.2f} |")
    for form, make, agents in [("Agent", plain, 12), ("AgentBatch", ball.make, 256)]:
        early, late = growth(ours(make, agents), 100_000)
        print(f"{form}, {100_000 * agents:,} agent steps: {early:.1f} MB, then {late:.1f} MB")
