"""Finding a behavior's demonstrations, and fitting them to it."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from tiltyard.config.behavior import BehaviorSettings, DemoSettings
from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Demonstration, join_observations
from tiltyard.wire import demo_reader
from tiltyard.wire.demo import without_empty
from tiltyard.wire.demo_reader import DemoFile

log = logging.getLogger(__name__)

_ORDERS = {
    "recorder": "each action is stored with the record after it",
    "aligned": "each action is stored with its own observation",
}


def find(demo_path: str) -> list[Path]:
    """The file, or the `.demo` files directly in the folder."""
    path = Path(demo_path).expanduser()
    if not path.exists():
        path = Path(demo_path.replace("\\", "/")).expanduser()  # as typed on Windows
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise ConfigError(
            f"There is no demonstration at {path.absolute()}. A relative demo_path starts in the "
            "folder that the command is run from."
        )
    # macOS keeps a file's attributes in ._NAME, on other systems' disks and in archives.
    files = (each for each in path.iterdir() if not (each.is_dir() or each.name.startswith("._")))
    if found := sorted(each for each in files if each.suffix.lower() == ".demo"):
        return found
    raise ConfigError(f"The folder {path.absolute()} has no .demo files.")


def load(behavior: str, spec: BehaviorSpec, settings: BehaviorSettings) -> dict[str, Demonstration]:
    """The demonstrations of each section. Files that GAIL and cloning both name are read once."""
    loaded: dict[tuple[str, str], Demonstration] = {}
    for section in settings.demos.values():
        key = section.demo_path, section.demo_order
        if key not in loaded:
            loaded[key] = _load(behavior, spec, section)
    return {name: loaded[s.demo_path, s.demo_order] for name, s in settings.demos.items()}


def _load(behavior: str, spec: BehaviorSpec, section: DemoSettings) -> Demonstration:
    paths = without_empty(find(section.demo_path))
    files = [demo_reader.read(path, spec.release) for path in paths]
    size = sum(len(file.pairs) for file in files) * sum(s.row_bytes for s in spec.observations)
    free = psutil.virtual_memory().available
    if 2 * size > free:
        raise ConfigError(
            f"Loading {section.demo_path} needs {2 * size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB "
            "of memory are free. Use fewer demonstrations."
        )
    parts = []
    for file in files:
        order = file.order if section.demo_order == "auto" else section.demo_order
        parts.append(_fitted(behavior, spec, file, order))
        log.info("%s has %d records, in which %s.", file.path, len(file.pairs), _ORDERS[order])
    obs, *rest = zip(*parts, strict=True)
    joined = Demonstration(join_observations(obs), *map(np.concatenate, rest))
    if joined.last.all():
        raise ConfigError(f"{section.demo_path} holds no whole step. Record for longer.")
    return joined


def _fitted(
    behavior: str, spec: BehaviorSpec, file: DemoFile, order: demo_reader.Order
) -> Demonstration:
    """Sensors of size 0 came and went between releases, and do not count."""
    wanted = [sensor for sensor in spec.observations if sensor.size]
    ours, theirs = spec.actions, file.spec.actions
    same_sensors = [s.shape for s in file.spec.observations if s.size] == [s.shape for s in wanted]
    # A file describes the agent's own actions, and its records add those of other actuators.
    same_branches = theirs.branches == ours.branches[: len(theirs.branches)]
    own = same_branches and theirs.continuous <= ours.continuous
    if not (same_sensors and own and file.action_columns == ours.columns):
        raise ConfigError(
            f"{file.path} does not fit '{behavior}'. Record it again with this agent.\n"
            f"  The demonstration has {file.spec}.\n  The behavior has {spec}."
        )
    sensors = iter(wanted)
    as_stored = tuple(next(sensors) if s.size else s for s in file.spec.observations)
    demo = file.demonstration(replace(file.spec, observations=as_stored, actions=ours), order)
    columns, rows = (column for column in demo.obs if column.size), len(demo.last)
    obs = [
        next(columns) if s.size else np.zeros((rows, *s.shape), s.dtype) for s in spec.observations
    ]
    return demo._replace(obs=tuple(obs))
