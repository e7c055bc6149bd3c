"""The replay buffer on disk, for `auto` and `save_replay_buffer`. See docs/results.md."""

import logging
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from tiltyard.core import archives, files
from tiltyard.core.errors import CheckpointError, DamagedError
from tiltyard.learn.agent_tracker import NO_ROW
from tiltyard.learn.buffers.replay import ReplayBuffer
from tiltyard.learn.buffers.snapshot import BufferSnapshot
from tiltyard.learn.buffers.table import Table

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
_COUNTERS = ("oldest", "decisions", "agents", "fresh")
_STORED_AS = {"action_mask": "allowed", "terminated": "died"}  # other columns keep their names
_KIND = "a replay buffer of these observations and actions"


def write(path: Path, snapshot: BufferSnapshot, step: int) -> None:
    numbers = {"format_version": FORMAT_VERSION, "step": step, **snapshot.counters}
    with files.replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, number in numbers.items():
            with archive.open(f"{name}.npy", "w") as entry:
                np.save(entry, number)
        for column, name in enumerate(_names(snapshot.table)):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                header = np.lib.format.header_data_from_array_1_0(snapshot.table.columns[column])
                np.lib.format.write_array_header_1_0(entry, header)
                for piece in snapshot.pieces(column):
                    entry.write(piece.reshape(-1).view(np.uint8).data)


def restore(paths: list[Path], replay: ReplayBuffer, step: int) -> Path | None:
    """Load the file saved at this step, and return its path. Failing that, load any that will."""
    found = [path for path in paths if path.is_file()]
    matching = [path for path in found if _step_of(path) == step]
    for path in dict.fromkeys(matching + found):
        try:
            read(path, replay)
        except DamagedError as error:
            log.warning("%s", error)
            continue
        log.info("The replay buffer has its %d rows back, from %s.", replay.size, path)
        return path if path in matching else None
    log.warning("There is no usable %s, so the replay buffer starts empty.", paths[0])
    return None


def read(path: Path, replay: ReplayBuffer) -> None:
    with archives.arrays(path, psutil.virtual_memory().total, _KIND) as stored:
        if stored["format_version"] > FORMAT_VERSION:
            raise CheckpointError(f"{path} is from a newer Tiltyard. Upgrade to read it.")
        counters = {name: max(int(stored[name]), 0) for name in _COUNTERS if name in stored}
        arrays = {name: stored[name] for name in _names(replay.table) if name in stored}
        if stored["format_version"] == 1:
            arrays["novelty"] = np.zeros_like(arrays["reward"])
        columns = [np.ascontiguousarray(arrays[name]) for name in _names(replay.table)]
        sensors = len(replay.table.obs)
        table = Table(tuple(columns[:sensors]), *columns[sensors:])
        rows = len(table.next)
        for column, like in zip(columns, replay.table.columns, strict=True):
            if (column.shape, column.dtype) != ((rows, *like.shape[1:]), like.dtype):
                raise ValueError("another shape")
        if "oldest" not in counters or not ((table.next >= NO_ROW) & (table.next < rows)).all():
            raise ValueError("a link leads outside")
    replay.load(table, counters)


def _step_of(path: Path) -> int | None:
    with suppress(DamagedError), archives.arrays(path, 2**63, _KIND) as stored:
        return int(stored["step"])
    return None


def _names(table: Table) -> list[str]:
    return [
        *(f"obs_{i}" for i in range(len(table.obs))),
        *(_STORED_AS.get(name, name) for name in table._fields[1:]),
    ]
