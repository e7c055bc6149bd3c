"""`training_status.json`: the list of checkpoints, and the lesson of each parameter."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt, TypeAdapter, ValidationError

from tiltyard.checkpoints.folder import FORMAT_VERSION
from tiltyard.core import files
from tiltyard.core.errors import CheckpointError
from tiltyard.core.version import __version__


class _Saved(BaseModel):
    """One checkpoint."""

    steps: int
    file_path: str
    reward: float | None
    creation_time: float
    auxillary_file_paths: list[str]  # spelled as in ML-Agents


class _Entry(BaseModel):
    """Of a behavior, a parameter or the metadata, which all share the top level."""

    model_config = ConfigDict(extra="allow")
    checkpoints: list[_Saved] = []
    final_checkpoint: _Saved | None = None
    elo: float | None = None
    lesson_num: NonNegativeInt | None = None
    run_format_version: int = FORMAT_VERSION
    save_serial: int | None = None


class Status:
    """The file in the form that ML-Agents has. `damaged` is whether it could not be read."""

    def __init__(self, path: Path, resume: bool) -> None:
        self._path = path
        entries = _read(path) if resume and path.exists() else {}
        self._entries, self.damaged = entries or {}, entries is None
        self.serial = self._entries.get("metadata", _Entry()).save_serial

    @property
    def lessons(self) -> dict[str, int]:
        return {k: e.lesson_num for k, e in self._entries.items() if e.lesson_num is not None}

    def elo(self, behavior: str) -> float | None:
        return self._entries.get(behavior, _Entry()).elo

    def lists(self, behavior: str, step: int) -> bool:
        return any(each.steps == step for each in self._entries.get(behavior, _Entry()).checkpoints)

    def add_checkpoint(
        self,
        behavior: str,
        step: int,
        reward: float | None,
        elo: float | None,
        checkpoint: Path,
        model: Path,
    ) -> None:
        entry = self._entries.setdefault(behavior, _Entry())
        if elo is not None:
            entry.elo = elo
        if reward is None and entry.final_checkpoint and entry.final_checkpoint.steps == step:
            reward = entry.final_checkpoint.reward
        saved = _Saved(
            steps=step,
            file_path=str(checkpoint.with_suffix(".onnx")),
            reward=reward,
            creation_time=time.time(),
            auxillary_file_paths=[str(checkpoint)],
        )
        # By name and not by stored path, as the folder may have been moved.
        stem = checkpoint.stem.rpartition("-")[0]
        entry.checkpoints = [
            old
            for old in entry.checkpoints
            if old.steps < step and checkpoint.with_stem(f"{stem}-{old.steps}").exists()
        ] + [saved]
        entry.final_checkpoint = saved.model_copy(update={"file_path": str(model)})

    def write(self, lessons: Mapping[str, int], serial: int) -> None:
        for name, lesson in lessons.items():
            self._entries.setdefault(name, _Entry()).lesson_num = lesson
        data: dict[str, Any] = {
            name: entry.model_dump(exclude_unset=True) for name, entry in self._entries.items()
        }
        data["metadata"] = data.pop("metadata", {}) | {
            "stats_format_version": "0.3.0",
            "run_format_version": FORMAT_VERSION,
            "save_serial": serial,
            "tiltyard_version": __version__,
        }
        files.write(self._path, json.dumps(data, indent=4).encode())


def _read(path: Path) -> dict[str, _Entry] | None:
    try:
        entries = TypeAdapter(dict[str, _Entry]).validate_python(json.loads(path.read_bytes()))
    except (ValidationError, ValueError, RecursionError):
        return None
    if entries.get("metadata", _Entry()).run_format_version > FORMAT_VERSION:
        raise CheckpointError(f"{path.parents[1]} is from a newer Tiltyard. Upgrade to resume it.")
    return entries
