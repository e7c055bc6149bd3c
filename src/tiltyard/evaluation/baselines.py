"""What can play in place of a model: random actions, or the game's own heuristic."""

from typing import Literal

import numpy as np

from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Actions, Bools, Ints, Steps

Baseline = Literal["random", "heuristic"]

NO_HEURISTIC = (
    "Only a game that is written with tiltyard.game can be asked for its heuristic. In Unity, set "
    "the Behavior Type of an opponent to Heuristic Only."
)


def random_actions(rng: np.random.Generator, spec: ActionSpec, action_mask: Bools) -> Actions:
    """Each allowed choice, and each continuous value, is equally likely."""
    count = len(action_mask)
    scores = np.where(action_mask, rng.random(action_mask.shape), -1)
    discrete = np.zeros((count, len(spec.branches)), np.int32)
    for branch, (start, end) in enumerate(spec.spans):
        discrete[:, branch] = scores[:, start:end].argmax(1)
    continuous = rng.uniform(-1, 1, (count, spec.continuous)).astype(np.float32)
    return Actions(continuous, discrete)


class RandomRunner:
    """Plays `random_actions` in the place of a `ModelRunner`."""

    def __init__(self, spec: ActionSpec, seed: int) -> None:
        self._spec = spec
        self._rng = np.random.default_rng(seed)

    def decide(self, steps: Steps) -> Actions:
        return random_actions(self._rng, self._spec, steps.action_mask)

    def forget(self, agents: Ints | None = None) -> None:
        """It has no memory."""
