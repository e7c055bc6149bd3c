"""The replay buffer on disk, for `auto` and `save_replay_buffer`. See docs/results.md."""

import logging
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from tiltyard.checkpoints.replay_parts import Part, new_parts, remove_parts
from tiltyard.core import archives, files
from tiltyard.core.errors import CheckpointError, DamagedError
from tiltyard.core.steps import Ints
from tiltyard.learn.agent_tracker import NO_ROW, grown
from tiltyard.learn.buffers.replay import ReplayBuffer
from tiltyard.learn.buffers.snapshot import BufferSnapshot
from tiltyard.learn.buffers.table import Table

log = logging.getLogger(__name__)

FORMAT_VERSION = 3
_COUNTERS = ("oldest", "decisions", "agents", "fresh", "written")
_STORED_AS = {"action_mask": "allowed", "terminated": "died"}  # other columns keep their names
_KIND = "a replay buffer of these observations and actions"


class Restored(NamedTuple):
    """Where a buffer has come back from."""

    path: Path | None = None  # unless it is of another save than the checkpoint
    parts: Sequence[Part] = ()  # that the next save need not write again


def write(
    path: Path, snapshot: BufferSnapshot, step: int, saved: Sequence[Part] = ()
) -> list[Part]:
    """Returns the parts that the file needs. `saved` has those of this buffer's save before."""
    written, size = snapshot.counters["written"], len(snapshot.table.next)
    parts = [part for part in saved if part.stop > written - size]
    if not all(part.path(path.parent).is_file() for part in parts):
        parts = []
    row_bytes = sum(column[:1].nbytes for column in snapshot.table.columns)
    for part in new_parts(parts[-1].stop if parts else written - size, written, row_bytes or 1):
        rows = _ring_rows(part.start, part.stop, size, snapshot.counters)
        _write_archive(part.path(path.parent), {}, snapshot, rows)
        parts.append(part)
    arrays = {
        **snapshot.counters,
        "step": step,
        "parts": np.array(parts, np.int64).reshape(-1, len(Part._fields)),
        "next": snapshot.table.next,
    }
    _write_archive(path, arrays, snapshot, _own_rows(parts, size, snapshot.counters))
    return parts


def remove_unused_parts(paths: Sequence[Path]) -> None:
    """`paths` has all replay files of one folder."""
    used: list[Part] = []
    for path in filter(Path.is_file, paths):
        with suppress(DamagedError), archives.arrays(path, 2**63, _KIND) as stored:
            used += _parts(stored)
    remove_parts(paths[0].parent, keep=used)


def restore(paths: Sequence[Path], replay: ReplayBuffer, step: int) -> Restored:
    """Load the file saved at this step. Failing that, load any that will."""
    found = [path for path in paths if path.is_file()]
    matching = [path for path in found if _step_of(path) == step]
    for path in dict.fromkeys(matching + found):
        try:
            parts = read(path, replay)
        except DamagedError as error:
            log.warning("%s", error)
            continue
        log.info("The replay buffer has its %d rows back, from %s.", replay.size, path)
        return Restored(path if path in matching else None, parts)
    log.warning("There is no usable %s, so the replay buffer starts empty.", paths[0])
    return Restored()


def read(path: Path, replay: ReplayBuffer) -> list[Part]:
    """Returns its parts, if all are whole. One that is not costs only its own rows."""
    memory = psutil.virtual_memory().total
    with archives.arrays(path, memory, _KIND) as stored:
        if stored["format_version"] > FORMAT_VERSION:
            raise CheckpointError(f"{path} is from a newer Tiltyard. Upgrade to read it.")
        links, parts = stored["next"], _parts(stored)
        size = len(links)
        counters = {name: max(int(stored[name]), 0) for name in _COUNTERS if name in stored}
        counters.setdefault("written", size)
        if links.dtype != np.int64 or not ((links >= NO_ROW) & (links < size)).all():
            raise ValueError("a link leads outside")
        _check_parts(parts, size, counters["written"])
        table = replay.table.map(lambda column: grown(column[:0], size))
        table.next[:] = links
        _fill(table, _own_rows(parts, size, counters), stored, skipped=0)

    is_whole = True
    for part in parts:
        start = max(part.start, counters["written"] - size)
        rows = _ring_rows(start, part.stop, size, counters)
        try:
            with archives.arrays(part.path(path.parent), memory, _KIND) as stored:
                _fill(table, rows, stored, skipped=start - part.start)
        except (DamagedError, FileNotFoundError):
            problem = "%s is damaged or missing, so the replay buffer has lost %d of its steps."
            log.warning(problem, part.path(path.parent), len(rows))
            table.next[np.isin(table.next, rows)] = table.next[rows] = NO_ROW
            is_whole = False
    replay.load(table, counters)
    return parts if is_whole else []


def _write_archive(
    path: Path, arrays: Mapping[str, Any], snapshot: BufferSnapshot, rows: Ints
) -> None:
    """With `arrays`, and these rows of all columns but the links."""
    with files.replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in {"format_version": FORMAT_VERSION, **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array)
        for name, number in _columns(snapshot.table).items():
            column = snapshot.table.columns[number]
            header = np.lib.format.header_data_from_array_1_0(column[: len(rows)])
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array_header_1_0(entry, header)
                entry.write(snapshot.take(number, rows).reshape(-1).view(np.uint8).data)


def _fill(table: Table, rows: Ints, stored: Any, skipped: int) -> None:
    for name, number in _columns(table).items():
        if name == "novelty" and stored["format_version"] == 1:
            continue
        column, values = table.columns[number], stored[name][skipped:]
        if (values.shape, values.dtype) != ((len(rows), *column.shape[1:]), column.dtype):
            raise ValueError("another shape")
        column[rows] = values


def _ring_rows(start: int, stop: int, size: int, counters: Mapping[str, int]) -> Ints:
    """The places in the ring of the rows with these numbers."""
    oldest_number = counters["written"] - size
    return (counters["oldest"] + np.arange(start - oldest_number, stop - oldest_number)) % size


def _own_rows(parts: Sequence[Part], size: int, counters: Mapping[str, int]) -> Ints:
    """Those that no part has: the newest."""
    written = counters["written"]
    return np.sort(_ring_rows(parts[-1].stop if parts else written - size, written, size, counters))


def _parts(stored: Any) -> list[Part]:
    return [Part(*map(int, row)) for row in stored.get("parts", ())]


def _check_parts(parts: Sequence[Part], size: int, written: int) -> None:
    reached = written - size
    for part in parts:
        if not part.start <= reached < part.stop <= written:
            raise ValueError("its parts leave a gap")
        reached = part.stop


def _step_of(path: Path) -> int | None:
    with suppress(DamagedError), archives.arrays(path, 2**63, _KIND) as stored:
        return int(stored["step"])
    return None


def _columns(table: Table) -> dict[str, int]:
    """By stored name: the place in `Table.columns` of each but the links."""
    names = [f"obs_{i}" for i in range(len(table.obs))]
    names += [_STORED_AS.get(name, name) for name in table._fields[1:]]
    return {name: number for number, name in enumerate(names) if name != "next"}
