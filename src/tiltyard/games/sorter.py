"""Pick numbered tiles from smallest to largest. The parameter `tiles` says how many there are.

Observations: a buffer sensor with the slot and the number of each tile that is left.
Actions: the slot to pick. Empty slots are masked.
Rewards: 1 in total for all tiles, and -1 for a wrong pick.
"""

import math

import numpy as np

from tiltyard.game import Academy, ActionMask, Actions, Agent, Behavior, BufferSensor, VectorSensor
from tiltyard.games.drawing import FLOOR, GOLD, NIGHT, Canvas, Picture

SLOTS, LARGEST = 6, 9


class Sorter(Agent):
    """An agent with tiles of its own. `tiles` gives the number in each filled slot."""

    def __init__(self) -> None:
        self.seen = BufferSensor(SLOTS, SLOTS + 1)
        super().__init__(Behavior("Sorter", branches=[SLOTS]), sensors=[self.seen])

    def on_episode_begin(self) -> None:
        rng = self.academy.rng
        self.dealt = int(np.clip(self.academy.parameters.get("tiles", SLOTS), 1, SLOTS))
        slots, numbers = (rng.permutation(n)[: self.dealt].tolist() for n in (SLOTS, LARGEST + 1))
        self.tiles: dict[int, int] = dict(zip(slots, numbers, strict=True))

    def collect_observations(self, sensor: VectorSensor) -> None:
        for slot, number in self.tiles.items():
            self.seen.append([*np.eye(SLOTS)[slot], 2 * number / LARGEST - 1])

    def mask_actions(self, mask: ActionMask) -> None:
        mask.forbid(0, *(slot for slot in range(SLOTS) if slot not in self.tiles))

    def on_action_received(self, actions: Actions) -> None:
        smallest = min(self.tiles.values())
        right = self.tiles.pop(actions.discrete[0], None) == smallest
        self.add_reward(1 / self.dealt if right else -1)
        if not (right and self.tiles):
            self.end_episode()

    def heuristic(self, actions: Actions) -> None:
        actions.discrete[0] = min(self.tiles, key=self.tiles.__getitem__)

    def draw(self) -> Picture:
        canvas = Canvas(3)
        for slot in range(SLOTS):
            at = (2 * math.sin(math.tau * slot / SLOTS), 2 * math.cos(math.tau * slot / SLOTS))
            canvas.box(at, 1.2, 1.2, GOLD if slot in self.tiles else FLOOR)
            canvas.text(at, str(self.tiles.get(slot, "")), NIGHT, 30)
        canvas.text((0, 0), "smallest first")
        return canvas.picture()


def make(academy: Academy) -> Sorter:
    sorters = [academy.add(Sorter()) for _ in academy.areas(12)]
    return sorters[0]
