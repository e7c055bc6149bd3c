"""A replay buffer as it was at one moment, for another thread to write while the ring turns on."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from tiltyard.core.steps import Ints
from tiltyard.learn.buffers.table import Table

_PIECE_BYTES = 2**22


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

    def pieces(self, column: int) -> Iterator[NDArray[Any]]:
        """One of `Table.columns`, a few megabytes at a time."""
        values = self.table.columns[column]
        length = max(_PIECE_BYTES // max(values[:1].nbytes, 1), 1)
        for start in range(0, len(values), length):
            piece = values[start : start + length].copy()
            # Looked up after the copy, so a row that changed during it is already listed.
            for rows, earlier in self._overwritten[::-1]:
                inside = (rows >= start) & (rows < start + length)
                piece[rows[inside] - start] = earlier.columns[column][inside]
            yield piece
