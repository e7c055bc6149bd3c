"""Repeat the observed number. An episode is one step, and its reward is 1 minus the error."""

from tiltyard.game import Academy, Actions, Agent, Behavior
from tiltyard.games.drawing import BLUE, FLOOR, GREEN, Canvas, Picture


class Echo(Agent):
    """Observes its attribute `number`, through `observable`."""

    observable = ("number",)

    def __init__(self) -> None:
        super().__init__(Behavior("Echo", continuous=1))
        self.number = self.asked = self.answered = 0.0

    def on_episode_begin(self) -> None:
        self.number = self.academy.rng.uniform(-0.8, 0.8)

    def on_action_received(self, actions: Actions) -> None:
        self.asked, self.answered = self.number, actions.continuous[0]
        self.add_reward(1 - abs(self.answered - self.asked))
        self.end_episode()

    def heuristic(self, actions: Actions) -> None:
        actions.continuous[0] = self.number

    def draw(self) -> Picture:
        canvas = Canvas(1.2)
        rows = [(0.35, "observed", self.asked, GREEN), (-0.45, "answered", self.answered, BLUE)]
        for y, label, value, colour in rows:
            canvas.line((-1, y), (1, y), FLOOR, 6)
            canvas.circle((value, y), 0.1, colour)
            canvas.text((0, y + 0.25), label, colour)
        return canvas.picture()


def make(academy: Academy) -> Echo:
    echoes = [academy.add(Echo()) for _ in academy.areas(16)]
    return echoes[0]
