"""What a run's folder says of its training, whether we wrote it or ML-Agents did."""

import json
import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from tensorboardX.proto.event_pb2 import Event, SessionLog

from tiltyard.config import document
from tiltyard.core.errors import ConfigError

log = logging.getLogger(__name__)

CHECKPOINT_REWARD = "Checkpoints/Reward"
_EVENTS, _SIGNS = "events.out.tfevents.*", ("configuration.yaml", "run_logs/timers.json")
_THEIR_PHASES = {
    "starting": ("run_training.setup", "TrainerController._reset_env"),
    "game": ("env_step",),
    "acting": ("TorchPolicy.evaluate", "NNPolicy.evaluate", "TFPolicy.evaluate"),
    "learning": ("trainer_advance",),
    "saving": ("TrainerController._save_models", "TrainerController._save_model"),
}
_MALFORMED = (AttributeError, LookupError, OSError, RecursionError, TypeError, ValueError)

Curve = dict[int, float]  # by step
Curves = dict[str, Curve]  # by tag


@dataclass(frozen=True)
class History:
    """One run."""

    folder: Path
    curves: dict[str, Curves]  # by behavior
    settings: dict[str, str]  # by the path of the key
    seconds: dict[str, float]  # by phase


def find_runs(paths: Sequence[Path]) -> list[Path]:
    """The run folders in `paths`. Each path is a run, or a folder of runs."""
    runs: list[Path] = []
    for path in map(Path.expanduser, paths):
        found = _runs_in(path, depth=2)
        if not found:
            raise ConfigError(f"{path} is not a run's folder, and holds none.")
        runs += found
    return list({run.resolve(): run for run in runs}.values())


def read(folder: Path) -> History:
    homes = sorted({path.parent for path in folder.glob(f"*/{_EVENTS}")})
    by_behavior = {home.name: curves(home) for home in homes}
    for name, rewards in checkpoint_rewards(folder):
        if rewards and not by_behavior.get(name):
            by_behavior[name] = {CHECKPOINT_REWARD: rewards}
    settings: dict[str, str] = {}
    try:
        if (path := folder / "configuration.yaml").exists():
            settings = dict(_flat(document.read(path), ""))
    except ConfigError as error:
        log.warning("%s Its settings are left out.", error)
    return History(folder, by_behavior, settings, _seconds(folder / "run_logs/timers.json"))


def curves(folder: Path) -> Curves:
    """One behavior's curves, without what was logged after a checkpoint that was resumed from."""
    found = defaultdict[str, Curve](dict)
    for path in sorted(folder.glob(_EVENTS), key=_first_time):
        for event in _events(path):
            if event.session_log.status == SessionLog.START:
                for tag, curve in found.items():
                    found[tag] = {step: x for step, x in curve.items() if step < event.step}
            for value in event.summary.value:
                if value.HasField("simple_value") and math.isfinite(value.simple_value):
                    found[value.tag][event.step] = value.simple_value
    return {tag: dict(sorted(curve.items())) for tag, curve in found.items() if curve}


def _runs_in(path: Path, depth: int) -> list[Path]:
    if any((path / sign).is_file() for sign in _SIGNS) or any(path.glob(f"*/{_EVENTS}")):
        return [path]
    return [run for each in sorted(path.glob("*/")) if depth for run in _runs_in(each, depth - 1)]


def _first_time(path: Path) -> float:
    return next((event.wall_time for event in _events(path)), 0.0)


def _events(path: Path) -> Iterator[Any]:
    """A length, its checksum, an event, and its checksum. A kill may have cut the last short."""
    with path.open("rb") as file, suppress(DecodeError):
        size = os.fstat(file.fileno()).st_size
        while len(head := file.read(12)) == 12:
            length = int.from_bytes(head[:8], "little")
            if file.tell() + length + 4 > size:
                return
            yield Event.FromString(file.read(length + 4)[:-4])


def checkpoint_rewards(folder: Path) -> Iterator[tuple[str, Curve]]:
    """For each behavior of a run, the mean reward at its checkpoints."""
    path = folder / "run_logs/training_status.json"
    with suppress(*_MALFORMED):
        for name, entry in json.loads(path.read_bytes()).items():
            saves = [each for each in entry.get("checkpoints", ()) if each["reward"] is not None]
            points = [(int(each["steps"]), float(each["reward"])) for each in saves]
            yield name, {step: reward for step, reward in sorted(points) if math.isfinite(reward)}


def _flat(tree: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(tree, list) and any(isinstance(item, Mapping) for item in tree):
        tree = dict(enumerate(tree))
    if isinstance(tree, Mapping):
        for key, value in tree.items():
            yield from _flat(value, f"{path}.{key}" if path else str(key))
    elif tree is not None:
        yield path, " ".join(map(str, tree)) if isinstance(tree, list) else str(tree)


def _seconds(path: Path) -> dict[str, float]:
    with suppress(*_MALFORMED):
        root = json.loads(path.read_bytes())
        ours = "tiltyard_version" in root.get("metadata", ())
        totals = defaultdict[str, float](float)
        for name, seconds in _blocks(root):
            totals[name] += seconds
        phases = {
            phase: sum(totals[name] for name in ([phase] if ours else names))
            for phase, names in _THEIR_PHASES.items()
        }
        if not ours:  # there acting is a part of the step
            phases["game"] = max(phases["game"] - phases["acting"], 0)
        if 0 < sum(phases.values()) < math.inf:
            return phases
    return {}


def _blocks(node: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    """Without those that ran beside the trainer, in its workers."""
    for name, child in node.get("children", {}).items():
        if not child.get("is_parallel"):
            yield name, float(child["total"])
            yield from _blocks(child)
