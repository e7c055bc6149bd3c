"""Credit for a member that dies before its group: its return goes on with that of a survivor.

Its last decision is linked to the survivor's next row. All members count the same rewards, so the
critic needs no view of the group, and members may come and go at any time.
"""

from collections.abc import Callable

import numpy as np

from tiltyard.core.steps import Ints
from tiltyard.learn.agent_tracker import NO_ROW, Records
from tiltyard.learn.buffers.table import Table

_PATIENCE = 20_000  # records. Survivors that have not reported by then were reset


class Survivors:
    """The last decisions of early deaths have no link until a survivor has reported."""

    def __init__(self) -> None:
        self._waiting: dict[int, list[int]] = {}  # serials: of the decision, and of its mates

    def link(
        self, table: Table, records: Records, previous: Ints, row_of: Callable[[int], int]
    ) -> None:
        """Once `records` are in the table. `previous` has the row before each, or NO_ROW.

        `row_of` gives the row of a serial, or NO_ROW if that has been overwritten.
        """
        died = records.ended & ~records.steps.interrupted & ~records.group_terminated
        for record in np.flatnonzero(died & (previous != NO_ROW)):
            own, decision = records.serial[record], previous[record]
            members = [each for each in records.members[record].tolist() if each != NO_ROW]
            if own in members:  # no survivor has reported since
                table.next[decision] = NO_ROW
                self._waiting[int(table.serial[decision])] = members[1:]
            else:
                table.next[decision] = row_of(max(members))

        for serial, mates in list(self._waiting.items()):
            decision = row_of(serial)
            outcomes = [table.next[row] for row in map(row_of, mates) if row != NO_ROW]
            outcome = next((row for row in outcomes if row != NO_ROW), None)
            if decision != NO_ROW and outcome is not None:
                table.next[decision] = outcome
            elif decision != NO_ROW and records.serial[-1] - serial < _PATIENCE:
                continue
            del self._waiting[serial]
