"""The steps that show an agent something to aim for. While they are rare, they are rehearsed."""

import numpy as np

from tiltyard.core.steps import Bools, Ints
from tiltyard.learn.agent_tracker import NO_ROW
from tiltyard.learn.buffers.replay import Favoured
from tiltyard.learn.buffers.table import Table

ENOUGH = 100  # from this many on, successes are no longer rare
_REHEARSED_STEPS = 100  # before each success
_HALF_LIFE = 12  # of the rehearsal, in successes


def reached(table: Table) -> Bools:
    """Whether a success led to each row.

    A success is a step with a positive reward. If the game has a penalty for each step, it is also
    a step with a smaller penalty, or one that ends the episode at no extra cost.
    """
    outcomes = table.next[table.next != NO_ROW]
    result = np.zeros(len(table.next), bool)
    if len(outcomes):
        rewards = table.reward[outcomes]
        penalty = min(float(np.median(rewards)), 0)
        free_end = table.terminated[outcomes] & (penalty < 0) & (rewards == penalty)
        result[outcomes] = (rewards > penalty) | free_end
    return result


def rehearsal(table: Table, successes: Ints, first_share: float) -> Favoured | None:
    """The decisions that led to these rows.

    Their share falls with each success, because it makes a gamble look better than it is.
    """
    if not (first_share and 0 < len(successes) < ENOUGH):
        return None
    decisions = np.flatnonzero(table.next != NO_ROW)
    previous = np.full(len(table.next), NO_ROW)
    previous[table.next[decisions]] = decisions
    leading, rows = [], successes
    for _ in range(_REHEARSED_STEPS):
        rows = previous[rows]
        rows = rows[rows != NO_ROW]
        leading.append(rows)
    return Favoured(np.concatenate(leading), first_share * 0.5 ** (len(successes) / _HALF_LIFE))
