"""Running a critic over trajectories, with its own memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from tiltyard.core.steps import Floats, Ints
from tiltyard.learn.agent_tracker import NO_ROW, ordered
from tiltyard.learn.buffers.table import Table
from tiltyard.nets.memory import Memory

Judge = Callable[[Ints, Memory], tuple[Any, Array]]  # a tree of [n] numbers, and the memories after


class Estimates(NamedTuple):
    values: Any  # the judge's tree, with a number for each row of the table
    memory: Floats  # before each row
    carried: dict[int, Floats]  # by slot: the memory after its last decision here


def estimate(
    judge: Judge, table: Table, rows: Ints, carried: dict[int, Floats], size: int, chunk: int
) -> Estimates:
    """Judge these decisions and their outcomes, `chunk` rows at a time.

    All agents' rows are laid end to end as one long sequence, so that nothing is padded however
    many agents there are. An episode that began in an earlier call goes on from `carried`.
    """
    continues = np.zeros(len(table.next), bool)
    continues[table.next[rows]] = True
    judged = continues.copy()
    judged[rows] = True
    order = np.flatnonzero(judged)
    if size:
        order = order[ordered(table.slot[order])]
    memory = np.zeros((len(table.next), size), np.float32)
    for row in order[~continues[order] & (table.age[order] > 0)] if size else ():
        memory[row] = carried.get(table.slot[row], 0)

    parts = []
    for start in range(0, len(order), chunk):
        loss_mask = order[start : start + chunk]
        picks = np.resize(loss_mask, chunk)
        load = ~continues[picks] | (np.arange(chunk) == 0)
        values, after = judge(picks, Memory(memory[picks, None], load[:, None]))
        if size:
            linked = table.next[loss_mask] != NO_ROW
            memory[table.next[loss_mask][linked]] = np.asarray(after)[: len(loss_mask)][linked]
        parts.append(values)

    def by_row(*pieces: Array) -> Floats:
        column = np.zeros(len(table.next), np.float32)
        column[order] = np.concatenate(pieces)[: len(order)]
        return column

    last = dict(zip(table.slot[rows].tolist(), rows.tolist(), strict=True)) if size else {}
    carried = carried | {slot: memory[table.next[row]].copy() for slot, row in last.items()}
    return Estimates(jax.tree.map(by_row, *parts), memory, carried)
