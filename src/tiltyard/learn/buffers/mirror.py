"""A replay buffer's observations on a GPU, so that each goes there once and not with every draw."""

import logging
from functools import partial
from typing import Any

import jax
import numpy as np

from tiltyard.core.steps import Ints, Observations
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.jit import compiled
from tiltyard.learn.policy import padded

log = logging.getLogger(__name__)


class Mirror:
    """The host keeps the table itself, for saving, and for the links that decide what is drawn."""

    def __init__(self, device: Any) -> None:
        self._device, self._stale = device, list[Ints]()
        self._source: Observations | None = None
        self._columns: Any = ()

    def mark_stale(self, rows: Ints) -> None:
        """These have been written."""
        self._stale.append(rows)

    def observations(self, table: Table, rows: Ints) -> Observations:
        if table.obs is not self._source:  # the table has been replaced
            self._source, self._columns = table.obs, ()
            self._columns = jax.device_put(table.obs, self._device, may_alias=False)
        elif self._stale:
            stale = np.unique(np.concatenate(self._stale))
            stale = np.resize(stale, padded(len(stale)))
            self._columns = _written(self._columns, stale, table.observations(stale))
        self._stale = []
        taken: Observations = jax.block_until_ready(_taken(self._columns, rows))
        return taken


def mirror_of(table: Table, device: Any) -> Mirror | None:
    """Only for images on a GPU, and if they take at most half of its free memory.

    To send vectors again costs less than to draw them there.
    """
    if device.platform == "cpu" or all(column.ndim < 4 for column in table.obs):
        return None
    memory, size = device.memory_stats() or {}, sum(column.nbytes for column in table.obs)
    if size > (memory.get("bytes_limit", 0) - memory.get("bytes_in_use", 0)) / 2:
        log.info("The replay buffer, of %.1f GB, is too large to be kept on the GPU.", size / 1e9)
        return None
    return Mirror(device)


@partial(compiled, donate_argnums=0)
def _written(columns: Any, rows: Ints, values: Observations) -> Any:
    return jax.tree.map(lambda column, new: column.at[rows].set(new), columns, values)


@compiled
def _taken(columns: Any, rows: Ints) -> Any:
    return tuple(column[rows] for column in columns)
