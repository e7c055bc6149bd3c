"""How `auto` goes on from trained networks without their replay buffer.

Left free, they would fit the first few steps and forget the rest. So their first weights are a
prior, as in L2-SP (Li et al., 2018). It weighs less with each step, so a real change is learned.
"""

from typing import NamedTuple, Self

import equinox as eqx
import jax

from tiltyard.learn.algorithms.auto.recipe import Recipe
from tiltyard.learn.algorithms.base import Networks
from tiltyard.learn.buffers.replay import ReplayBuffer
from tiltyard.nets.models import Actor

_LEAST_EPISODES = 8  # that the first update waits for
_LONGEST_DELAY = 10  # times `frozen_steps`
_PHASE_UPDATES = 150  # that a phase has room for, also where updates are rare
_RISE = 10  # the learning rate is whole after this many times `phase_steps`
_FIRM_STEPS = 2000  # after these, the hold falls in proportion to the steps
_FADE = 3  # times the steps that the networks have learned from. Then the hold ends
_LONGEST_TEACHING = 60_000  # steps


class WarmStart(NamedTuple):
    """The methods take the number of steps that the buffer has had. The default is a cold start.

    There are three phases before the actor is trained: the agent only plays, the values are
    calibrated, and the critics learn.
    """

    anchor: Networks | None = None  # the weights at the start
    anchored_steps: float = 0.0
    teacher: Actor | None = None  # the policy at the start
    taught_steps: float = 0.0
    phase_steps: int = 0
    delay: int = 0  # by which the first phase is longer, so that it has whole episodes
    longest_delay: int = 0  # 0 once the delay is known
    head_start: int = 0  # it explores and updates as a new run does this many steps later

    @classmethod
    def of(cls, networks: Networks, learned_from: float, max_steps: int, recipe: Recipe) -> Self:
        return cls(
            anchor=networks,
            anchored_steps=_FADE * learned_from,
            teacher=networks.actor,
            taught_steps=min(_FADE * learned_from, _LONGEST_TEACHING),
            phase_steps=min(recipe.frozen_steps, max_steps // 4) // 3,
            longest_delay=min(_LONGEST_DELAY * recipe.frozen_steps, max_steps // 4),
            head_start=4000,
        )

    @classmethod
    def after_teaching(cls, actor: Actor, buffered: int, steps_with_teacher: int) -> Self:
        """The critics have been learning all along, so nothing is frozen."""
        more = min(2 * steps_with_teacher, _LONGEST_TEACHING)
        return cls(teacher=actor, taught_steps=buffered + more)

    def without_teacher(self) -> Self:
        return self._replace(taught_steps=0.0)

    def having_played(self, buffer: ReplayBuffer, pace: float) -> Self:
        """The first phase lasts until an episode has ended for each agent, or it is too long."""
        ended = int((buffer.filled.age == 0).sum()) - buffer.agents
        if ended >= max(_LEAST_EPISODES, buffer.agents) or self.delay >= self.longest_delay:
            return self._replace(longest_delay=0)
        phase = max(self.phase_steps, min(int(_PHASE_UPDATES * pace), self.longest_delay // 3))
        return self._replace(phase_steps=phase, delay=max(buffer.decisions - phase, 0))

    @property
    def is_waiting(self) -> bool:
        return self.longest_delay > 0

    def is_calibrating(self, steps: int) -> bool:
        return steps < self.delay + 2 * self.phase_steps

    def is_frozen(self, steps: int) -> bool:
        return steps < self.delay + 3 * self.phase_steps

    def learning_rate_share(self, steps: int) -> float:
        if not self.phase_steps:
            return 1.0
        risen = (steps - self.delay) / (_RISE * self.phase_steps)
        return 0.0 if self.is_calibrating(steps) else min(risen, 1.0)

    def anchor_share(self, steps: int) -> float:
        return self._fading(steps, self.anchored_steps) * self._firmness(steps)

    def teacher_share(self, steps: int) -> float:
        """Beside an anchor it falls sooner, as it would forbid what a changed game needs."""
        firmness = self._firmness(steps) ** 2 if self.anchor else 1.0
        return self._fading(steps, self.taught_steps) * firmness

    def _fading(self, steps: int, length: float) -> float:
        return max(1 - (steps - self.delay) / length, 0.0) if length else 0.0

    def _firmness(self, steps: int) -> float:
        return _FIRM_STEPS / max(steps - self.delay, _FIRM_STEPS)


def pulled(networks: Networks, anchor: Networks, share: jax.Array) -> Networks:
    """The critics and the encoder, moved by `share` of their way back to `anchor`.

    The policy's own layers stay free to follow the critics.
    """
    moved = jax.tree.map(lambda w, to: w + share * (to - w) if w.ndim else w, networks, anchor)
    result: Networks = eqx.tree_at(_of_the_policy, moved, _of_the_policy(networks))
    return result


def _of_the_policy(networks: Networks) -> tuple[object, object]:
    return networks.actor.body.stack, networks.actor.head
