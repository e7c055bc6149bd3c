"""How many rewards a return sums, by how far the game moves in one step.

Where it moves little, a value must pass through many steps, and long returns bring it sooner.
Where it jumps, they mostly add the luck and the exploration of later steps. The critic then learns
that by heart, and a choice that only exploration has tried looks worse than it is.
"""

from typing import Any

import numpy as np

from tiltyard.core.steps import Floats
from tiltyard.learn.agent_tracker import NO_ROW
from tiltyard.learn.buffers.table import Table
from tiltyard.nets.normalizer import CLIP, Scaling, Scalings

_PAIRS, _VALUES = 256, 1024  # of each sensor, that are compared at most
_JUMP = 0.2  # games of physics have about 0.03 to 0.15, and games on cells 0.25 to 0.9


def relative_change(table: Table, scalings: Scalings) -> float:
    """The squared change of the observations in a step, as a share of that between any two."""
    rows = np.flatnonzero(table.next != NO_ROW)[:_PAIRS]
    in_a_step = between_any = 0.0
    for column, scaling in zip(table.obs, scalings, strict=True):
        before = _compared(column[rows], scaling)
        after = _compared(column[table.next[rows]], scaling)
        in_a_step += float(((after - before) ** 2).sum())
        between_any += float(((after - np.roll(before, 1, axis=0)) ** 2).sum())
    return in_a_step / between_any if between_any else 0.0


def jumps(table: Table, scalings: Scalings) -> bool:
    return relative_change(table, scalings) > _JUMP


def _compared(observations: Any, scaling: Scaling | None) -> Floats:
    values: Floats = np.asarray(observations)
    if scaling:
        values = ((values - scaling.mean) / scaling.std).clip(-CLIP, CLIP)
    values = values.reshape(len(values), values[0].size)
    return values[:, :: values.shape[1] // _VALUES + 1].astype(np.float32)
