"""Two-a-side soccer. Both teams see the pitch as if they attacked towards +x.

Observations: the player's place, the places of the ball and the other three, the ball's velocity.
Actions: the velocity, in every second step.
Rewards: a goal gives 1 to one group and -1 to the other. After 400 steps the match is a draw.

There are three environment parameters. With `scripted_opponent` at 1, team 1 plays the heuristic,
which gives a fixed opponent to score against. `sparring` is the fraction of the pitches on which it
does so. `coaching` rewards nearing the ball and driving it on, because beginners seldom score.
"""

from dataclasses import replace

import numpy as np

from tiltyard.game import (
    Academy,
    Actions,
    Agent,
    AgentGroup,
    Behavior,
    DecisionRequester,
    VectorSensor,
)
from tiltyard.games.drawing import BLUE, FLOOR, RED, WHITE, Canvas, Picture

BEHAVIOR = Behavior("Soccer", observations=12, continuous=2)
CORNER = np.array([8.0, 5.0])
GOAL_HALF_WIDTH = 2.5
SPEED, REACH = 0.25, 0.8  # of a player
KICK, FRICTION = 0.55, 0.93  # the ball's speed when kicked, and the part of it that a step keeps
MAX_STEPS = 400


class Player(Agent):
    """One of four agents on a pitch. `side` is 1 for team 0, and -1 for team 1."""

    def __init__(self, pitch: "Pitch", team: int, scripted: bool) -> None:
        behavior = replace(BEHAVIOR, team=team, policy="heuristic" if scripted else "default")
        super().__init__(behavior, requester=DecisionRequester(2))
        self.pitch = pitch
        self.side = 1 - 2 * team
        self.position = np.zeros(2)

    def others(self) -> list["Player"]:
        """The other three players, with the teammate first."""
        rest = [player for player in self.pitch.players if player is not self]
        return sorted(rest, key=lambda player: player.side != self.side)

    def collect_observations(self, sensor: VectorSensor) -> None:
        places = np.array([self.pitch.ball, *(other.position for other in self.others())])
        scale = self.side / CORNER[0]
        sensor.add(self.position * scale, (places - self.position) * scale)
        sensor.add(self.pitch.velocity * self.side / KICK)

    def on_action_received(self, actions: Actions) -> None:
        stride = self.side * SPEED * actions.continuous / max(np.hypot(*actions.continuous), 1)
        before, ball = self.position, self.pitch.ball
        self.position = (before + stride).clip(-CORNER, CORNER)
        if coaching := self.academy.parameters.get("coaching", 0):
            nearer = np.hypot(*(ball - before)) - np.hypot(*(ball - self.position))
            self.add_reward(coaching * (0.3 * nearer + self.side * self.pitch.velocity[0]))

    def heuristic(self, actions: Actions) -> None:
        """The nearer one gets behind the ball and runs at it. The other guards the goal."""
        me, mate, ball = self.side * np.array(
            [self.position, self.others()[0].position, self.pitch.ball]
        )
        goal = np.array([CORNER[0], 0])
        aim = (goal - ball) / np.hypot(*(goal - ball))
        behind = (ball - me) @ aim > 0.9 * np.hypot(*(ball - me))
        target = ball if behind else ball - 1.4 * REACH * aim
        if np.hypot(*(ball - mate)) < np.hypot(*(ball - me)):
            target = (ball - 2 * goal) / 3
        actions.continuous[:] = (target - me) / max(np.hypot(*(target - me)), 2 * SPEED)


class Pitch:
    """One training area. It moves the ball, and ends the episodes of both teams."""

    def __init__(self, academy: Academy, scripted: bool) -> None:
        self.rng = academy.rng
        self.players = [academy.add(Player(self, t, scripted and t == 1)) for t in (0, 0, 1, 1)]
        self.teams = AgentGroup(self.players[:2]), AgentGroup(self.players[2:])
        academy.on_reset(self.kick_off)
        academy.on_post_step(self.step)

    def kick_off(self) -> None:
        self.ball = self.rng.uniform(-1, 1, 2)
        self.velocity = np.zeros(2)
        self.steps = 0
        for player in self.players:
            player.position = player.side * self.rng.uniform((-6, -4), (-2, 4))

    def step(self) -> None:
        self.steps += 1
        offsets = self.ball - np.array([player.position for player in self.players])
        distances = np.hypot(*offsets.T)
        touching = (distances < REACH) & (distances > 0)
        if touching.any():
            self.velocity = KICK * (offsets[touching] / distances[touching, None]).mean(axis=0)
        self.ball += self.velocity
        self.velocity *= FRICTION
        inside = CORNER - REACH / 2  # so that a player always fits behind the ball
        if abs(self.ball[0]) > inside[0] and abs(self.ball[1]) < GOAL_HALF_WIDTH:
            for team, side in zip(self.teams, (1, -1), strict=True):
                team.add_reward(side * np.sign(self.ball[0]))
                team.end_episode()
            self.kick_off()
        elif self.steps >= MAX_STEPS:
            for team in self.teams:
                team.interrupt_episode()
            self.kick_off()
        self.velocity[np.abs(self.ball) > inside] *= -1
        self.ball = self.ball.clip(-inside, inside)

    def draw(self) -> Picture:
        canvas = Canvas(CORNER[0] + 1)
        canvas.box((0, 0), 2 * CORNER[0], 2 * CORNER[1], FLOOR)
        canvas.line((0, -CORNER[1]), (0, CORNER[1]), WHITE, 1)
        for side, colour in [(1, BLUE), (-1, RED)]:
            canvas.box((-side * CORNER[0], 0), 0.4, 2 * GOAL_HALF_WIDTH, colour)
        for player in self.players:
            canvas.circle(player.position, 0.5, BLUE if player.side > 0 else RED)
        canvas.circle(self.ball, 0.3, WHITE)
        return canvas.picture()


def make(academy: Academy) -> Pitch:
    parameters = academy.parameters
    count = len(academy.areas(4))
    fraction = 1 if parameters.get("scripted_opponent", 0) > 0 else parameters.get("sparring", 0)
    pitches = [Pitch(academy, scripted=i < fraction * count) for i in range(count)]
    return pitches[0]
