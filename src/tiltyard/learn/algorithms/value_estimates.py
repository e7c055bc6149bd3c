"""Running a critic over trajectories, with its own memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from tiltyard.core.steps import Floats, Ints
from tiltyard.learn.agent_tracker import NO_ROW, stable_argsort
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.optimization import padded_pieces
from tiltyard.nets.memory import Memory

RunCritic = Callable[[Ints, Memory], tuple[Any, Array]]
"""For n rows it gives a tree of [n] estimates, and the memory after each row."""


class Estimates(NamedTuple):
    """What a critic makes of a table."""

    values: Any  # the critic's tree, of [rows of the table]
    memory: Floats  # [rows of the table, memory size] before each row
    last_memory: dict[int, Floats]  # by slot: the memory after its last decision


def estimate(
    critic: RunCritic,
    table: Table,
    rows: Ints,
    last_memory: dict[int, Floats],
    memory_size: int,
    per_call: int,
) -> Estimates:
    """Estimate the values of these decisions and of their outcomes, `per_call` rows at a time.

    All agents' rows are laid end to end as one long sequence, so that nothing is padded however
    many agents there are. An episode that began in an earlier call goes on from `last_memory`.
    """
    continues = np.zeros(len(table.next), bool)
    continues[table.next[rows]] = True
    needed = continues.copy()
    needed[rows] = True
    order = np.flatnonzero(needed)
    memory = np.zeros((len(table.next), memory_size), np.float32)
    if memory_size:
        order = order[stable_argsort(table.slot[order])]
        for row in order[~continues[order] & (table.age[order] > 0)]:
            memory[row] = last_memory.get(table.slot[row], 0)

    parts = []
    for piece, count in padded_pieces(order, per_call):
        load = ~continues[piece] | (np.arange(per_call) == 0)
        values, after = critic(piece, Memory(memory[piece, None], load[:, None]))
        parts.append(values)
        if memory_size:
            next_rows = table.next[piece[:count]]
            linked = next_rows != NO_ROW
            memory[next_rows[linked]] = np.asarray(after)[:count][linked]

    def by_row(*pieces: Array) -> Floats:
        column = np.zeros(len(table.next), np.float32)
        column[order] = np.concatenate(pieces)[: len(order)]
        return column

    if memory_size:
        last_rows = dict(zip(table.slot[rows].tolist(), table.next[rows].tolist(), strict=True))
        last_memory = last_memory | {slot: memory[row].copy() for slot, row in last_rows.items()}
    return Estimates(jax.tree.map(by_row, *parts), memory, last_memory)
