"""The replay buffer on disk, for `auto` and `save_replay_buffer`. See docs/results.md."""

import logging
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.core import files
from tiltyard.core.errors import CheckpointError
from tiltyard.learn.replay import Replay
from tiltyard.learn.roster import NO_ROW
from tiltyard.learn.table import Table

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


def write(path: Path, replay: Replay) -> None:
    table, oldest = replay.contents()
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, "oldest": oldest, **_named(table)}
    if replay.fresh is not None:
        arrays["fresh"] = replay.fresh
    with files.replacing(path) as file:
        np.savez(file, **arrays)


def read(path: Path, replay: Replay) -> None:
    if not path.is_file():
        log.warning("There is no %s, so the replay buffer starts empty.", path)
        return
    wanted = _named(replay.table)
    try:
        with np.load(path, allow_pickle=False) as stored:
            if stored["format_version"] > FORMAT_VERSION:
                raise CheckpointError(f"{path} is from a newer Tiltyard. Upgrade to read it.")
            oldest, columns = int(stored["oldest"]), [stored[name] for name in wanted]
            fresh = max(int(stored["fresh"]), 0) if "fresh" in stored else None
        sensors = len(replay.table.obs)
        table = Table(tuple(columns[:sensors]), *columns[sensors:])
        rows = len(table.next)
        for column, like in zip(columns, wanted.values(), strict=True):
            if (column.shape, column.dtype) != ((rows, *like.shape[1:]), like.dtype):
                raise ValueError("another shape")
        if not ((table.next >= NO_ROW) & (table.next < rows)).all():
            raise ValueError("a link leads outside")
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise CheckpointError(
            f"{path} is damaged, or is of other observations and actions. Move it away to go on "
            "with an empty replay buffer."
        ) from error
    replay.load(table, oldest)
    replay.fresh = fresh
    log.info("The replay buffer has its %d steps back.", replay.decisions)


def _named(table: Table) -> dict[str, NDArray[Any]]:
    names = [*(f"obs_{i}" for i in range(len(table.obs))), *table._fields[1:]]
    return dict(zip(names, table.columns, strict=True))
