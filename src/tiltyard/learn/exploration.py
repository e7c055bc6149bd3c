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
from tiltyard.learn.recurrent_states import Parts

_LENGTHS = np.arange(1, 33)
_CHANCES = _LENGTHS**-2.0 / (_LENGTHS**-2.0).sum()
_MEAN_LENGTH = float(_CHANCES @ _LENGTHS)


class HeldAction(NamedTuple):
    left: int  # decisions
    wishes: Floats  # in (-1, 1): the continuous values, then how much it likes each choice


class EzGreedy:
    def __init__(
        self, spec: ActionSpec, rng: np.random.Generator, share: Callable[[int], float]
    ) -> None:
        """`share` is that of the decisions to replace, at a step of the run."""
        self._spec, self._rng, self.share = spec, rng, share
        self._under_way: dict[Source, dict[int, HeldAction]] = defaultdict(dict)

    def vary(self, parts: Parts, action_mask: Bools, decision: Decision, step: int) -> Decision:
        wishes = self._advance(parts, self.share(step))
        if not wishes:
            return decision
        rows, held, size = list(wishes), np.array(list(wishes.values())), self._spec.continuous
        liked = np.where(action_mask[rows], held[:, size:], -np.inf)
        picks = [liked[:, start:end].argmax(1) for start, end in self._spec.spans]
        chosen = decision.choices
        action = chosen.action.copy()
        action[rows] = np.column_stack([np.arctanh(held[:, :size]), *picks])
        return decision._replace(
            for_game=Actions(np.tanh(action[:, :size]), action[:, size:].astype(np.int32)),
            choices=chosen._replace(action=action),  # auto has no use for log_prob
        )

    def end_episodes(self, source: Source, terminals: Steps) -> None:
        for agent in terminals.agent.tolist():
            self._under_way[source].pop(agent, None)

    def clear(self, game: int) -> None:
        for source in [source for source in self._under_way if source[0] == game]:
            del self._under_way[source]

    def _advance(self, parts: Parts, share: float) -> dict[int, Floats]:
        """The wishes of the rows that are on a detour."""
        agents = [(self._under_way[s], a) for s, steps in parts for a in steps.agent.tolist()]
        starts = self._rng.random(len(agents)) < share / (_MEAN_LENGTH * (1 - share) + share)
        result = {}
        for row, ((under_way, agent), start) in enumerate(zip(agents, starts, strict=True)):
            if detour := under_way.pop(agent, None) or (start and self._new()):
                result[row] = detour.wishes
                if detour.left > 1:
                    under_way[agent] = detour._replace(left=detour.left - 1)
        return result

    def _new(self) -> HeldAction:
        wishes = self._rng.uniform(-0.999, 0.999, self._spec.continuous + self._spec.choices)
        return HeldAction(int(self._rng.choice(_LENGTHS, p=_CHANCES)), wishes.astype(np.float32))
