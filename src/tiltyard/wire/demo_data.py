"""A demonstration as arrays, to and from `.demo` and `.npz` files. See docs/demonstrations.md."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self

import numpy as np
from numpy.typing import NDArray

from tiltyard.core import archives, files, limits
from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Steps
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
    """Earned on the way to the record."""
    done: Array = None  # type: ignore[assignment]
    """The record is the end of an episode."""
    interrupted: Array = None  # type: ignore[assignment]
    """...for lack of time."""
    allowed: Array = None  # type: ignore[assignment]
    """True for each discrete choice that was open, with the branches side by side."""
    behavior: str = "Behavior?team=0"
    name: str = "Demo"

    def __post_init__(self) -> None:
        given = [np.asarray(column) for column in self.observations]
        obs = tuple(
            c if c.ndim == 4 and c.dtype == np.uint8 else c.astype(np.float32) for c in given
        )
        n, branches = len(obs[0]) if obs and obs[0].ndim else 0, tuple(map(int, self.branches))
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
        settled: dict[str, Any] = {"observations": obs, "branches": branches}
        for name, default in defaults.items():
            value = getattr(self, name)
            settled[name] = default if value is None else np.asarray(value, default.dtype)
            if settled[name].shape != default.shape:
                raise ConfigError(
                    f"`{name}` has the shape {settled[name].shape}. With {n} records and the "
                    f"branches {list(branches)} it needs {default.shape}."
                )
        vars(self).update(settled)

    @property
    def episodes(self) -> list[slice]:
        """The rows of each. The last may be unfinished."""
        ends = np.flatnonzero(self.done[:-1]) + 1
        return [slice(*pair) for pair in pairwise([0, *ends.tolist(), len(self.done)])]

    def __getitem__(self, rows: slice | Array) -> Self:
        columns: dict[str, Any] = {name: getattr(self, name)[rows] for name in _PER_RECORD}
        return replace(self, observations=[column[rows] for column in self.observations], **columns)

    @property
    def _spec(self) -> BehaviorSpec:
        sensors = (
            ObservationSpec(c.shape[1:], as_bytes=c.dtype == np.uint8) for c in self.observations
        )
        return BehaviorSpec(
            tuple(sensors), ActionSpec(self.continuous.shape[1], tuple(self.branches))
        )


def join(demos: Sequence[Demo]) -> Demo:
    """One after another. An episode that was left unfinished becomes an interrupted one."""
    for other in demos[1:]:
        if other._spec != demos[0]._spec:
            raise ConfigError(
                f"'{demos[0].name}' has {demos[0]._spec}, but '{other.name}' has {other._spec}."
            )
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(d, name) for d in demos]) for name in _PER_RECORD
    }
    seams = np.cumsum([len(demo.done) for demo in demos[:-1]], dtype=int) - 1
    columns["interrupted"][seams] |= ~columns["done"][seams]
    columns["done"][seams] = True
    obs = [
        np.concatenate(parts) for parts in zip(*(demo.observations for demo in demos), strict=True)
    ]
    return replace(demos[0], observations=obs, **columns)


def read(
    path: str | os.PathLike[str], *, order: Literal["recorder", "aligned"] | None = None
) -> Demo:
    """A `.demo` file of any release, or a `.npz` file from `write`.

    `order` says with which record a `.demo` file stores an action, if that is not to be recognised.
    """
    if Path(path).suffix.lower() == ".npz":
        return _read_npz(Path(path))
    file = demo_reader.read(Path(path))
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
    """As Unity's recorder would, or if the name ends in `.npz` as NumPy's arrays."""
    with files.replacing(Path(path)) as file:
        (_write_npz if Path(path).suffix.lower() == ".npz" else _write_demo)(file, demo)


def _write_demo(file: BinaryIO, demo: Demo) -> None:
    spec = demo._spec
    writer = DemoWriter(file, demo.name, demo.behavior, spec)
    for episode in demo.episodes:
        previous = Actions(np.zeros_like(demo.continuous[0]), np.zeros_like(demo.discrete[0]))
        for i in range(episode.start, episode.stop):
            row, obs = slice(i, i + 1), tuple(column[i : i + 1] for column in demo.observations)
            steps = Steps.plain(
                spec, np.zeros(1, int), obs, demo.rewards[row], demo.interrupted[row]
            )
            writer.write(
                steps._replace(action_mask=demo.allowed[row]), bool(demo.done[i]), previous
            )
            previous = Actions(demo.continuous[i], demo.discrete[i])
    writer.finish()


def _write_npz(file: BinaryIO, demo: Demo) -> None:
    arrays: dict[str, Any] = {
        f.name: getattr(demo, f.name) for f in fields(demo) if f.name != "observations"
    }
    arrays |= {f"obs_{i}": column for i, column in enumerate(demo.observations)}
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
