"""Telling a game of pieces or cards from others, and the critic for it.

Its critic squares its activations, to see pieces in a row. That must be chosen before the first
update, and the checkpoint keeps it. So it also says what kind of game this is from then on.
"""

import equinox as eqx
import numpy as np
from jax import Array

from tiltyard.core.steps import Ints
from tiltyard.learn.algorithms.auto.recipe import BOARD, Recipe
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.optimization import TrainState

_ROWS = 256  # that are looked at
_FEW_LEVELS = 8
_SHARE = 0.9  # so that a game may also show a counter or a score
_EPISODE_SHARE = 0.7  # that the horizon covers
_SHORTEST_HORIZON = 8  # decisions


def is_board(table: Table) -> bool:
    """Whether nearly all of the observed values that vary have only a few levels."""
    newest = [column[-_ROWS:] for column in table.obs]
    values = np.sort(np.hstack([each.reshape(len(each), -1) for each in newest]), axis=0)
    levels = 1 + np.count_nonzero(values[1:] != values[:-1], axis=0)
    varying = levels[levels > 1]
    return bool(np.count_nonzero(varying <= _FEW_LEVELS) > _SHARE * len(varying))


def recipe_for(ages: Ints) -> Recipe:
    """From the places of some random decisions in their episodes.

    With a horizon within the episode, a near win counts for more than a distant one, which is
    mostly luck. In a hand of poker that would only distort the stakes, so there it grows again.
    """
    horizon = _EPISODE_SHARE * 2 * (float(ages.mean()) + 1)
    return BOARD._replace(most_gamma=1 - 1 / max(horizon, _SHORTEST_HORIZON**2 / horizon))


def with_squares(state: TrainState) -> TrainState:
    result: TrainState = eqx.tree_at(_switches, state, replace_fn=lambda switch: switch * 0 + 1)
    return result


def has_squares(state: TrainState) -> bool:
    return bool(_switches(state)[0])


def _switches(state: TrainState) -> list[Array]:
    return [q.stack.square for q in (*state.networks.critic.twins, *state.target.twins)]
