"""A replay buffer as it was at one moment, for another thread to write while the ring turns on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.steps import Ints
from tiltyard.learn.buffers.table import Table


class BufferSnapshot:
    """Only the links are copied at once. Other rows are, just before they are overwritten."""

    def __init__(self, ring: Table, size: int, counters: dict[str, int]) -> None:
        self.counters, self.released = counters, False
        self._source = ring.next
        self.table = ring.map(lambda column: column[:size])._replace(next=ring.next[:size].copy())
        self._overwritten: list[tuple[Ints, Table]] = []

    def preserve(self, ring: Table, rows: Ints) -> None:
        """Call it before these rows are overwritten."""
        rows = rows[rows < len(self.table.next)]
        if ring.next is self._source and len(rows):
            self._overwritten.append((rows, self.table.map(lambda column: column[rows])))

    def take(self, column: int, rows: Ints) -> NDArray[Any]:
        """A copy of these rows of one of `Table.columns`."""
        values = self.table.columns[column].take(rows, axis=0)
        places = np.full(len(self.table.next), -1)
        places[rows] = np.arange(len(rows))
        # Looked up after the copy, so a row that changed during it is already listed.
        for changed, earlier in self._overwritten[::-1]:
            taken = places[changed] >= 0
            values[places[changed[taken]]] = earlier.columns[column][taken]
        return values
