"""What can play in place of a model: random actions, or the game's own heuristic."""

from typing import Literal

import numpy as np

from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Actions, Ints, Steps

Baseline = Literal["random", "heuristic"]

NO_HEURISTIC = (
    "Only a game that is written with tiltyard.game can be asked for its heuristic. In Unity, set "
    "the Behavior Type of an opponent to Heuristic Only."
)


class RandomRunner:
    """Like a `ModelRunner`. Each allowed choice, and each continuous value, is equally likely."""

    def __init__(self, spec: ActionSpec, seed: int) -> None:
        self._spec = spec
        self._rng = np.random.default_rng(seed)

    def decide(self, steps: Steps) -> Actions:
        count, spec = len(steps.agent), self._spec
        scores = np.where(steps.action_mask, self._rng.random((count, spec.choices)), -1)
        discrete = np.zeros((count, len(spec.branches)), np.int32)
        for branch, (start, end) in enumerate(spec.spans):
            discrete[:, branch] = scores[:, start:end].argmax(1)
        continuous = self._rng.uniform(-1, 1, (count, spec.continuous)).astype(np.float32)
        return Actions(continuous, discrete)

    def forget(self, agents: Ints | None = None) -> None:
        """It has no memory."""
