"""How `auto` goes on from trained networks without their replay buffer.

If they learned at full speed from the first few steps, they would forget what they know.
"""

from typing import NamedTuple, Self

from tiltyard.learn.algorithms.auto.recipe import Recipe
from tiltyard.nets.models import Actor

_RISE = 4  # the learning rate is whole after this many times `frozen_steps`
_FADE, _LONGEST_FADE = 3, 60_000  # in the steps that the teacher has learned from, and in steps


class WarmStart(NamedTuple):
    """The methods take the number of steps that the buffer has had. The default is a cold start."""

    teacher: Actor | None = None  # the policy at the start
    frozen_steps: int = 0  # before the actor is trained. The critics begin after half of them
    fade_steps: float = 0.0
    head_start: int = 0  # it explores and updates as a new run does this many steps later

    @classmethod
    def of(cls, actor: Actor, learned_from: float, max_steps: int, recipe: Recipe) -> Self:
        return cls(
            teacher=actor,
            frozen_steps=min(recipe.frozen_steps, max_steps // 4),
            fade_steps=min(_FADE * learned_from, _LONGEST_FADE),
            head_start=20_000,
        )

    @classmethod
    def after_teaching(cls, actor: Actor, buffered: int, taught_steps: int) -> Self:
        """The critics have been learning all along, so nothing is frozen."""
        return cls(teacher=actor, fade_steps=buffered + min(2 * taught_steps, _LONGEST_FADE))

    def learning_rate_share(self, steps: int) -> float:
        return min(steps / (_RISE * self.frozen_steps), 1.0) if self.frozen_steps else 1.0

    def teacher_share(self, steps: int) -> float:
        return max(1 - steps / self.fade_steps, 0.0) if self.fade_steps else 0.0
