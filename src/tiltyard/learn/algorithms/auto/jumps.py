"""How far a game moves in one step.

Where it moves little, a value must pass through many steps, and long returns bring it sooner.
Where it jumps, they mostly add the luck and the exploration of later steps. The critic then learns
that by heart, and a choice that only exploration has tried looks worse than it is.

So with a camera, such a game gets returns of one step. With vectors, those made the long paths of
`maze` and DoorKey unsteady, so their traces fade instead.
"""

import numpy as np

from tiltyard.learn.agent_tracker import NO_ROW
from tiltyard.learn.buffers.replay import ReplayBuffer
from tiltyard.learn.buffers.table import Table

_PAIRS, _VALUES = 512, 512  # of each sensor, that are compared at most
_JUMP = 0.3  # games of physics have up to 0.2, and games on cells or with rays over 0.4


def relative_change(table: Table) -> float:
    """The squared change of the observations in a step, as a share of that between any two."""
    decisions = np.flatnonzero(table.next != NO_ROW)
    rows = np.random.default_rng(0).choice(decisions, min(_PAIRS, len(decisions)), replace=False)
    in_a_step = between_any = 0.0
    for column in table.obs:
        size = column[0].size
        values = column.reshape(len(column), size)[:, :: size // _VALUES + 1]
        before, after = values[rows].astype(float), values[table.next[rows]].astype(float)
        variance = (before.var(0) + after.var(0)) / 2
        weights = np.divide(1, variance, np.zeros_like(variance), where=variance > 0)
        in_a_step += float((((after - before) ** 2).sum(0) * weights).sum())
        between_any += float((((after - np.roll(before, 1, axis=0)) ** 2).sum(0) * weights).sum())
    return in_a_step / between_any if between_any else 0.0


class JumpDetector:
    """It judges anew only when the steps have doubled, so that its answer is steady."""

    def __init__(self) -> None:
        self._jumps = False
        self._judged_at = 0  # decisions

    def jumps(self, buffer: ReplayBuffer) -> bool:
        if buffer.decisions > 2 * self._judged_at:
            self._jumps = relative_change(buffer.filled) > _JUMP
            self._judged_at = buffer.decisions
        return self._jumps
