"""Reads and writes `.demo` files as messages. `tiltyard.demos` has them as arrays."""

import os
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from google.protobuf import proto
from numpy.typing import NDArray

from mlagents.trainers.buffer import AgentBuffer, BufferKey
from mlagents.trainers.trajectory import ObsUtil
from mlagents_envs import _views, communicator_objects
from mlagents_envs.base_env import BehaviorSpec
from tiltyard.core import files
from tiltyard.core.errors import ConfigError
from tiltyard.wire import demo, demo_reader
from tiltyard.wire.demo_reader import DemoFile

PathLike = str | os.PathLike[str]
INITIAL_POS = demo.HEADER_BYTES


def get_demo_files(path: PathLike) -> list[str]:
    """The file, or the `.demo` files directly in the folder."""
    place = Path(path)
    if not place.exists():
        raise FileNotFoundError(f"There is no demonstration at {place.absolute()}.")
    candidates = sorted(place.iterdir()) if place.is_dir() else [place]
    found = [each for each in candidates if each.suffix.lower() == ".demo"]
    if not (found := [each for each in found if not each.name.startswith("._")]):
        raise ValueError(f"{place} is not a .demo file, or a folder that has some.")
    return list(map(str, found))


def load_demonstration(file_path: PathLike) -> tuple[BehaviorSpec, list[Any], int]:
    """The spec, an `AgentInfoActionPairProto` for each record, and the number of records."""
    found = _read(file_path)
    pairs = [pair for file in found for pair in _pairs(file)]
    return _spec(found[0]), pairs, len(pairs)


def demo_to_buffer(
    file_path: PathLike, sequence_length: int, expected_behavior_spec: BehaviorSpec | None = None
) -> tuple[BehaviorSpec, AgentBuffer]:
    """A step has a record's observation and stored action, and the next record's reward and end.

    Each episode is padded with zeros to a multiple of `sequence_length`.
    """
    found = _read(file_path)
    spec = _spec(found[0])
    for other in filter(None, [expected_behavior_spec, *map(_spec, found[1:])]):
        if (other.observation_shapes, other.action_spec) != (
            spec.observation_shapes,
            spec.action_spec,
        ):
            raise RuntimeError(f"{file_path} was recorded with {spec}, and not with {other}.")
    by_file = [_columns(file, spec) for file in found]
    columns = {key: np.concatenate([each[key] for each in by_file]) for key in by_file[0]}
    outcomes = (BufferKey.DONE, BufferKey.ENVIRONMENT_REWARDS)
    steps = {key: x[1:] if key in outcomes else x[:-1] for key, x in columns.items()}
    done = steps[BufferKey.DONE]
    buffer = AgentBuffer({key: [] for key in steps})
    for start, end in pairwise([0, *(np.flatnonzero(done) + 1), len(done)]):
        for key, column in steps.items():
            padding = np.zeros(((start - end) % sequence_length, *column.shape[1:]), column.dtype)
            buffer[key] += [*column[start:end], *padding]
    return spec, buffer


def write_delimited(f: BinaryIO, message: Any) -> None:
    """Write a message with its length in front."""
    f.write(demo.delimited(message))


def write_demo(
    demo_path: PathLike,
    meta_data_proto: Any,
    brain_param_proto: Any,
    agent_info_protos: Iterable[Any],
) -> None:
    """A `number_steps` of 0 is filled in, because it would mark the file as unfinished."""
    pairs = list(agent_info_protos)
    meta = proto.parse(type(meta_data_proto), proto.serialize(meta_data_proto))
    meta.number_steps = meta.number_steps or len(pairs)
    with files.replacing(Path(demo_path)) as file:
        file.write(demo.header(meta))
        for message in (brain_param_proto, *pairs):
            write_delimited(file, message)


def _read(path: PathLike) -> list[DemoFile]:
    try:
        paths = demo.without_empty(list(map(Path, get_demo_files(path))))
        return list(map(demo_reader.read, paths))
    except ConfigError as error:
        raise RuntimeError(str(error)) from error


def _pairs(file: DemoFile) -> list[Any]:
    return list(map(communicator_objects._CLASSES.AgentInfoActionPairProto.FromString, file.pairs))


def _spec(file: DemoFile) -> BehaviorSpec:
    (first,) = _pairs(file._replace(pairs=file.pairs[:1]))
    return _views.behavior_spec(file.spec, first.agent_info)


def _columns(file: DemoFile, spec: BehaviorSpec) -> dict[Any, NDArray[Any]]:
    """One row for each record."""
    try:
        records, done, _ = file.columns(file.spec, "aligned")
    except ConfigError as error:
        raise RuntimeError(str(error)) from error
    actions = file.all_actions
    stored = np.zeros((len(done), actions.columns), np.float32)
    for row, values in zip(stored, file.stored_actions, strict=True):
        row[: len(values)] = values[: len(row)]
    obs = _views.observations(spec, records)
    columns: dict[Any, NDArray[Any]] = {ObsUtil.get_name_at(i): x for i, x in enumerate(obs)}
    columns[BufferKey.DONE] = done
    columns[BufferKey.ENVIRONMENT_REWARDS] = records.reward
    columns[BufferKey.PREV_ACTION] = np.pad(stored, [(1, 0), (0, 0)])[:-1]
    if actions.continuous:
        columns[BufferKey.CONTINUOUS_ACTION] = stored[:, : actions.continuous]
    if actions.branches:
        columns[BufferKey.DISCRETE_ACTION] = stored[:, actions.continuous :].astype(np.int32)
    return columns
