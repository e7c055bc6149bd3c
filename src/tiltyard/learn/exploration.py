"""Now and then an agent holds a random action for a while, as in εz-greedy (Dabney et al., 2021).

Noise that is drawn anew at every step cancels out, and leaves an agent where it was.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Actions, Bools, Floats, Source, Steps
from tiltyard.learn.policy import Decision
from tiltyard.learn.recurrent_states import Parts, forget_game

_LENGTHS = np.arange(1, 33)
_PROBS = _LENGTHS**-2.0 / (_LENGTHS**-2.0).sum()
_MEAN_LENGTH = float(_PROBS @ _LENGTHS)


class HeldAction(NamedTuple):
    """A random action. Of each branch, the choice with the highest score that is not masked."""

    left: int  # decisions
    values: Floats  # in (-1, 1): the continuous values, then a score for each choice


class EzGreedy:
    """Replaces decisions of one behavior. `share` gives how many, at a step of the run."""

    def __init__(
        self, spec: ActionSpec, rng: np.random.Generator, share: Callable[[int], float]
    ) -> None:
        self._spec, self._rng, self.share = spec, rng, share
        self._held: dict[Source, dict[int, HeldAction]] = defaultdict(dict)

    def apply(self, parts: Parts, action_mask: Bools, decision: Decision, step: int) -> Decision:
        values = self._advance(parts, self.share(step))
        if not values:
            return decision
        rows = list(values)
        held = np.array(list(values.values()))
        size = self._spec.continuous
        scores = np.where(action_mask[rows], held[:, size:], -np.inf)
        picks = [scores[:, start:end].argmax(1) for start, end in self._spec.spans]
        chosen = decision.choices
        action = chosen.action.copy()
        action[rows] = np.column_stack([np.arctanh(held[:, :size]), *picks])
        return decision._replace(
            for_game=Actions(np.tanh(action[:, :size]), action[:, size:].astype(np.int32)),
            choices=chosen._replace(action=action),  # auto has no use for log_prob
        )

    def end_episodes(self, source: Source, terminals: Steps) -> None:
        for agent in terminals.agent.tolist():
            self._held[source].pop(agent, None)

    def clear(self, game: int) -> None:
        forget_game(self._held, game)

    def _advance(self, parts: Parts, share: float) -> dict[int, Floats]:
        """The values of the rows whose agents hold an action in this decision."""
        agents = [(self._held[s], agent) for s, steps in parts for agent in steps.agent.tolist()]
        starts = self._rng.random(len(agents)) < share / (_MEAN_LENGTH * (1 - share) + share)
        result = {}
        for row, (held, agent) in enumerate(agents):
            action = held.pop(agent, None)
            if not action and starts[row]:
                action = self._new()
            if action:
                result[row] = action.values
                if action.left > 1:
                    held[agent] = action._replace(left=action.left - 1)
        return result

    def _new(self) -> HeldAction:
        values = self._rng.uniform(-0.999, 0.999, self._spec.continuous + self._spec.choices)
        return HeldAction(int(self._rng.choice(_LENGTHS, p=_PROBS)), values.astype(np.float32))
