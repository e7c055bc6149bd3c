"""A duel in real time: two paddles, and a ball that gets faster with each hit."""

import numpy as np

from tiltyard.game import Agent, Behavior

REACH, SPEED, STEPS = 0.15, 0.06, 400


class Paddle(Agent):
    """It sees the court as if it stood at x = -1."""

    def __init__(self, court: "Court", team: int) -> None:
        super().__init__(Behavior("Pong", observations=6, branches=[3], team=team))
        self.court, self.team, self.y = court, team, 0.0

    def collect_observations(self, sensor) -> None:
        court, mirror = self.court, (1 - 2 * self.team, 1)
        other = court.paddles[1 - self.team]
        sensor.add(self.y, other.y, court.ball * mirror, 10 * court.velocity * mirror)

    def on_action_received(self, actions) -> None:
        self.y = min(max(self.y + (0, SPEED, -SPEED)[actions.discrete[0]], -1), 1)

    def heuristic(self, actions) -> None:
        """It follows the ball."""
        gap = self.court.ball[1] - self.y
        actions.discrete[0] = 0 if abs(gap) < SPEED / 2 else 1 if gap > 0 else 2


class Court:
    def __init__(self, academy) -> None:
        self.rng = academy.rng
        self.paddles = [Paddle(self, team) for team in range(2)]
        self.serve()
        for paddle in self.paddles:
            academy.add(paddle)
        academy.on_post_step(self.step)

    def serve(self) -> None:
        self.ball, self.steps = np.zeros(2), 0
        self.velocity = np.array([self.rng.choice([-0.06, 0.06]), self.rng.uniform(-0.06, 0.06)])

    def step(self) -> None:
        self.ball += self.velocity
        self.steps += 1
        if abs(self.ball[1]) > 1:
            self.velocity[1] = -np.sign(self.ball[1]) * abs(self.velocity[1])
        if abs(self.ball[0]) > 1:
            defender = self.paddles[int(self.ball[0] > 0)]
            offset = self.ball[1] - defender.y
            if abs(offset) > REACH:
                self.end(defender)
                return
            self.ball[0] = np.sign(self.ball[0])
            self.velocity = np.array([-1.1 * self.velocity[0], 0.1 * offset / REACH])
        if self.steps >= STEPS:
            self.end(None)

    def end(self, loser: Paddle | None) -> None:
        self.serve()
        for paddle in self.paddles:
            if loser:
                paddle.add_reward(-1 if paddle is loser else 1)
                paddle.end_episode()
            else:
                paddle.interrupt_episode()


def make(academy) -> list[Court]:
    return [Court(academy) for _ in academy.areas(4)]
