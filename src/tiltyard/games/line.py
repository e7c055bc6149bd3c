"""Walk to the end of a line that holds the goal. Each variant tests one part of a trainer.

Observations: which end holds the goal. The agent's own place is hidden, as it could be a memory.
Actions: the step to take, as a continuous or a discrete action.
Rewards: 1 at the goal, -1 at the other end, and -0.01 a step.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tiltyard.game import (
    Academy,
    Actions,
    Agent,
    Behavior,
    CameraSensor,
    DemoRecorder,
    VectorSensor,
)
from tiltyard.games.drawing import BLUE, FLOOR, GREEN, RED, Canvas, Picture

END = 5
STEPS = 50


class Walker(Agent):
    """Sees the goal as an `image`, or else as a number for the first `shown` steps."""

    def __init__(
        self, name: str = "Line", *, discrete: bool = False, image: bool = False, shown: int = STEPS
    ) -> None:
        behavior = Behavior(
            name,
            observations=0 if image else 1,
            continuous=0 if discrete else 1,
            branches=[2] if discrete else [],
        )
        cameras = [CameraSensor(self.render, width=20, height=20)] if image else []
        super().__init__(behavior, sensors=cameras, max_step=STEPS)
        self.shown = shown

    def on_episode_begin(self) -> None:
        self.place = 0.0
        self.goal = int(self.academy.rng.choice([-1, 1]))

    def render(self) -> Picture:
        return np.array([[GREEN, RED][:: -self.goal]], np.uint8)

    def collect_observations(self, sensor: VectorSensor) -> None:
        if self.behavior.observations:
            sensor.add(self.goal if self.step_count <= self.shown else 0)

    def on_action_received(self, actions: Actions) -> None:
        self.place += actions.continuous.clip(-1, 1).sum() + (2 * actions.discrete - 1).sum()
        self.add_reward(-0.01)
        if abs(self.place) >= END:
            self.add_reward(self.goal * np.sign(self.place))
            self.end_episode()

    def heuristic(self, actions: Actions) -> None:
        actions.continuous[:] = self.goal
        actions.discrete[:] = self.goal > 0

    def draw(self) -> Picture:
        canvas = Canvas(END + 1)
        canvas.line((-END, 0), (END, 0), FLOOR, 6)
        canvas.box((self.goal * END, 0), 0.8, 2, GREEN)
        canvas.box((-self.goal * END, 0), 0.8, 2, RED)
        canvas.circle((self.place, 0), 0.5, BLUE)
        return canvas.picture()


def make(academy: Academy, **options: Any) -> Walker:
    """`options` are the keywords of `Walker`."""
    walkers = [academy.add(Walker(**options)) for _ in academy.areas(8)]
    return walkers[0]


discrete = partial(make, discrete=True)
image = partial(make, image=True)
image_discrete = partial(make, image=True, discrete=True)
memory = partial(make, discrete=True, shown=2)


def several(academy: Academy) -> Walker:
    """Two behaviors in one game."""
    make(academy, name="LineDiscrete", discrete=True)
    return make(academy)


def solver(academy: Academy) -> Walker:
    """`line`, and one more walker that plays by script and records 100 episodes of it.

    Without a trainer the game ends there.
    """
    walker = Walker()
    walker.recorder = recorder = DemoRecorder(max_steps=100 * (END + 1))
    walker.set_behavior(replace(walker.behavior, policy="heuristic"))
    make(academy)

    @academy.on_post_step
    def end_when_recorded() -> None:
        if recorder.closed and not academy.connected:
            academy.close()

    return academy.add(walker)
