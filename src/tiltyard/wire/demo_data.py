"""A demonstration as arrays, to and from `.demo` and `.npz` files. See docs/demonstrations.md."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from tiltyard.core import archives, files, limits
from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Steps, join_observations
from tiltyard.wire import demo_reader
from tiltyard.wire.demo import DemoWriter

NPZ_VERSION = 1
Array = NDArray[Any]
_PER_RECORD = ("continuous", "discrete", "rewards", "done", "interrupted", "allowed")


@dataclass(frozen=True, kw_only=True, eq=False)
class Demo:
    """The records of one agent, in order. Every array has a row for each.

    Only `observations` and one kind of action are needed to make one.
    """

    observations: Sequence[Array]
    """For each sensor. An image is (channels, height, width), as uint8 or as floats in [0, 1]."""
    continuous: Array = None  # type: ignore[assignment]
    discrete: Array = None  # type: ignore[assignment]
    """What the agent did on seeing the record. It does nothing at one that is `done`."""
    branches: Sequence[int] = ()
    rewards: Array = None  # type: ignore[assignment]
    """The reward since the previous record."""
    done: Array = None  # type: ignore[assignment]
    """The record is the end of an episode."""
    interrupted: Array = None  # type: ignore[assignment]
    """That episode ended because it ran out of time."""
    allowed: Array = None  # type: ignore[assignment]
    """True for each discrete choice that was available, with the branches side by side."""
    behavior: str = "Behavior?team=0"
    name: str = "Demo"

    def __post_init__(self) -> None:
        obs = tuple(map(_as_observations, self.observations))
        branches = tuple(map(int, self.branches))
        n = len(obs[0]) if obs and obs[0].ndim else 0
        if not n or not all(2 <= column.ndim <= 4 and len(column) == n for column in obs):
            shapes = [list(column.shape) for column in obs]
            raise ConfigError(
                f"`observations` needs an array for each sensor, with a row for every record. "
                f"It has {shapes}."
            )
        width = np.shape(self.continuous)[1:2] or (0,)
        defaults = {
            "continuous": np.zeros((n, *width), np.float32),
            "discrete": np.zeros((n, len(branches)), np.int32),
            "rewards": np.zeros(n, np.float32),
            "done": np.zeros(n, bool),
            "interrupted": np.zeros(n, bool),
            "allowed": np.ones((n, sum(branches)), bool),
        }
        vars(self).update(observations=obs, branches=branches)  # the class is frozen
        for name, default in defaults.items():
            given = getattr(self, name)
            column = default if given is None else np.asarray(given, default.dtype)
            if column.shape != default.shape:
                raise ConfigError(
                    f"`{name}` has the shape {column.shape}. With {n} records and the "
                    f"branches {list(branches)} it needs {default.shape}."
                )
            vars(self)[name] = column

    @property
    def episodes(self) -> list[slice]:
        """The rows of each episode. The last episode may be unfinished."""
        ends = np.flatnonzero(self.done[:-1]) + 1
        return [slice(*pair) for pair in pairwise([0, *ends.tolist(), len(self.done)])]

    def __getitem__(self, rows: slice | Array) -> Self:
        columns: dict[str, Any] = {name: getattr(self, name)[rows] for name in _PER_RECORD}
        return replace(self, observations=[column[rows] for column in self.observations], **columns)

    @property
    def _spec(self) -> BehaviorSpec:
        sensors = tuple(
            ObservationSpec(c.shape[1:], as_bytes=c.dtype == np.uint8) for c in self.observations
        )
        return BehaviorSpec(sensors, ActionSpec(self.continuous.shape[1], tuple(self.branches)))


def _as_observations(given: Any) -> Array:
    """Return float32, except for images that are uint8 already."""
    column = np.asarray(given)
    return column if column.ndim == 4 and column.dtype == np.uint8 else column.astype(np.float32)


def join(demos: Sequence[Demo]) -> Demo:
    """Concatenate demonstrations. An unfinished episode between two becomes an interrupted one."""
    for other in demos[1:]:
        if other._spec != demos[0]._spec:
            raise ConfigError(
                f"'{demos[0].name}' has {demos[0]._spec}, but '{other.name}' has {other._spec}."
            )
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(d, name) for d in demos]) for name in _PER_RECORD
    }
    last_rows = np.cumsum([len(demo.done) for demo in demos[:-1]], dtype=int) - 1
    columns["interrupted"][last_rows] |= ~columns["done"][last_rows]
    columns["done"][last_rows] = True
    obs = join_observations([demo.observations for demo in demos])
    return replace(demos[0], observations=obs, **columns)


def read(path: str | os.PathLike[str], *, order: demo_reader.Order | None = None) -> Demo:
    """Read a `.demo` file of any release, or a `.npz` file from `write`.

    `order` says with which record a `.demo` file stores an action. By default it is detected.
    """
    path = Path(path)
    if path.suffix.lower() == ".npz":
        return _read_npz(path)
    file = demo_reader.read(path)
    spec = replace(file.spec, actions=file.all_actions)
    steps, done, action = file.columns(spec, order)
    action = np.nan_to_num(action, nan=0, posinf=np.inf, neginf=-np.inf)
    return Demo(
        observations=steps.obs,
        continuous=action[:, : spec.actions.continuous],
        discrete=action[:, spec.actions.continuous :],
        branches=spec.actions.branches,
        rewards=steps.reward + steps.group_reward,
        done=done,
        interrupted=steps.interrupted & done,
        allowed=steps.action_mask,
        behavior=file.key,
        name=file.name,
    )


def write(path: str | os.PathLike[str], demo: Demo) -> None:
    """Write a `.demo` file as Unity's recorder would, or NumPy arrays if the suffix is `.npz`."""
    path = Path(path)
    with files.replacing(path) as file:
        if path.suffix.lower() == ".npz":
            _write_npz(file, demo)
        else:
            _write_demo(file, demo)


def _write_demo(file: BinaryIO, demo: Demo) -> None:
    spec = demo._spec
    agent = np.zeros(len(demo.done), int)
    steps = Steps.plain(spec, agent, tuple(demo.observations), demo.rewards, demo.interrupted)
    steps = steps._replace(action_mask=demo.allowed)
    writer = DemoWriter(file, demo.name, demo.behavior, spec)
    for episode in demo.episodes:
        previous = Actions(np.zeros_like(demo.continuous[0]), np.zeros_like(demo.discrete[0]))
        for row in range(episode.start, episode.stop):
            writer.write(steps.only(slice(row, row + 1)), bool(demo.done[row]), previous)
            previous = Actions(demo.continuous[row], demo.discrete[row])
    writer.finish()


def _write_npz(file: BinaryIO, demo: Demo) -> None:
    arrays = dict(vars(demo))
    for i, column in enumerate(arrays.pop("observations")):
        arrays[f"obs_{i}"] = column
    np.savez_compressed(file, format_version=NPZ_VERSION, **arrays)


def _read_npz(path: Path) -> Demo:
    try:
        with archives.arrays(path, limits.DEMO_BYTES, "a demonstration") as stored:
            if stored.get("format_version", NPZ_VERSION) > NPZ_VERSION:
                raise ConfigError(f"{path} is from a newer Tiltyard. Upgrade to read it.")
            sensors = sum(name.startswith("obs_") for name in stored)
            given = {name: stored[name] for name in (*_PER_RECORD, "branches") if name in stored}
            given |= {name: str(stored[name]) for name in ("behavior", "name") if name in stored}
            return Demo(observations=[stored[f"obs_{i}"] for i in range(sensors)], **given)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
