"""Finding the checkpoints in a run of ML-Agents, and keeping its files when we take it over."""

import logging
from collections.abc import Iterable
from pathlib import Path

from tiltyard.core import files
from tiltyard.core.errors import CheckpointError

log = logging.getLogger(__name__)


def newest_first(folder: Path, numbered: list[Path], status_file: Path) -> list[Path]:
    """The checkpoints in a behavior's folder. `numbered` has those with a step, oldest first.

    The `--force` of ML-Agents leaves the checkpoints of the earlier run, whose steps may be higher.
    So `checkpoint.pt` comes first, and then those that `training_status.json` lists.
    """
    listed = status_file.read_bytes() if numbered and status_file.is_file() else b""
    ranked = sorted(numbered, key=lambda path: path.name.encode() in listed)
    found = [*folder.glob("checkpoint.pt"), *reversed(ranked)]
    if not found and any(folder.glob("*.ckpt*")):
        raise CheckpointError(
            f"{folder} holds checkpoints of TensorFlow, which cannot be read. Nothing was changed. "
            "Start a new run with another --run-id."
        )
    return found


def keep_replaced_files(run: Path, records: Iterable[Path], target: Path) -> None:
    """Copy these records and the run's models, which ours will replace, into `target`."""
    for path in [*records, *run.glob("*.onnx"), *run.glob("*.onnx.data")]:
        if path.is_file() and not (target / path.name).exists():
            files.write(target / path.name, path.read_bytes())
    log.info("Taking over a run of ML-Agents. %s keeps the files that will be replaced.", target)
