"""Walk to the end of a line that holds the goal. Each variant tests one part of a trainer.

Sees only which end that is, and not its own place, which could serve as a memory. Earns 1 at the
goal, -1 at the other end, and -0.01 a step.
"""

from dataclasses import replace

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

END, STEPS = 5, 50


class Walker(Agent):
    def __init__(
        self,
        name: str = "Line",
        *,
        discrete: bool = False,
        image: bool = False,
        shown: int = STEPS,
    ) -> None:
        behavior = Behavior(
            name, observations=int(not image), continuous=int(not discrete), branches=[2] * discrete
        )
        cameras = [CameraSensor(self.render, width=20, height=20)] if image else []
        super().__init__(behavior, sensors=cameras, max_step=STEPS)
        self.shown = shown  # for how many steps the goal can be seen

    def on_episode_begin(self) -> None:
        self.place, self.goal = 0.0, int(self.academy.rng.choice([-1, 1]))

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
        actions.continuous[:], actions.discrete[:] = self.goal, self.goal > 0

    def draw(self) -> Picture:
        canvas = Canvas(END + 1)
        canvas.line((-END, 0), (END, 0), FLOOR, 6)
        canvas.box((self.goal * END, 0), 0.8, 2, GREEN)
        canvas.box((-self.goal * END, 0), 0.8, 2, RED)
        canvas.circle((self.place, 0), 0.5, BLUE)
        return canvas.picture()


def make(
    academy: Academy,
    name: str = "Line",
    *,
    discrete: bool = False,
    image: bool = False,
    shown: int = STEPS,
) -> Walker:
    walkers = [Walker(name, discrete=discrete, image=image, shown=shown) for _ in academy.areas(8)]
    for walker in walkers:
        academy.add(walker)
    return walkers[0]


def discrete(academy: Academy) -> Walker:
    return make(academy, discrete=True)


def image(academy: Academy) -> Walker:
    return make(academy, image=True)


def image_discrete(academy: Academy) -> Walker:
    return make(academy, image=True, discrete=True)


def several(academy: Academy) -> Walker:
    make(academy, "LineDiscrete", discrete=True)
    return make(academy)


def memory(academy: Academy) -> Walker:
    return make(academy, discrete=True, shown=2)


def solver(academy: Academy) -> Walker:
    """`line`, and one more walker that plays by script and records 100 episodes of it.

    Without a trainer the game ends there.
    """
    walker, recorder = Walker(), DemoRecorder(max_steps=100 * (END + 1))
    walker.set_behavior(replace(walker.behavior, policy="heuristic"))
    walker.recorder = recorder
    make(academy)

    @academy.on_post_step
    def end_when_recorded() -> None:
        if recorder.closed and not academy.connected:
            academy.close()

    return academy.add(walker)
