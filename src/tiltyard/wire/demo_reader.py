"""Reads `.demo` files of all four generations, finished or not."""

import io
import logging
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from google.protobuf import proto
from google.protobuf.message import DecodeError

from tiltyard.core.errors import ConfigError, GameError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, Release
from tiltyard.core.steps import Demonstration, Floats
from tiltyard.wire import messages, requests
from tiltyard.wire.demo import API_VERSION, HEADER_BYTES
from tiltyard.wire.messages import Message

log = logging.getLogger(__name__)

Order = Literal["recorder", "aligned"]


class DemoFile(NamedTuple):
    path: Path
    name: str
    key: str  # of the behavior
    spec: BehaviorSpec  # as the file describes it, which leaves out the actions of extra actuators
    pairs: list[Message]  # a record and an action each
    finished: bool  # the recorder was closed
    by_recorder: bool  # it has the marks of a file that no script has rewritten

    @property
    def order(self) -> Order:
        """A recorder stores each action with the record after it, so episodes begin with zeros."""
        firsts = [self.pairs[0], *(b for a, b in pairwise(self.pairs) if a.agent_info.done)]
        blank = not any(any(_action_values(pair.action_info)) for pair in firsts)
        complete = _action_values(self.pairs[-1].action_info)  # shifting leaves the last without
        return "recorder" if self.by_recorder or (blank and complete) else "aligned"

    @property
    def action_columns(self) -> int:
        return max(len(_action_values(pair.action_info)) for pair in self.pairs[:2])

    def demonstration(self, spec: BehaviorSpec, order: Order | None = None) -> Demonstration:
        """With the sensors of `spec`, which has the file's shapes and all of its actions."""
        infos = [pair.agent_info for pair in self.pairs]
        try:
            steps = requests.read_steps(self.key, spec, infos, ended=True)
        except GameError as error:
            raise ConfigError(f"{self.path} is damaged. {error}") from error
        done = np.array([info.done for info in infos])
        last = np.append(done[:-1], True)
        later = (order or self.order) == "recorder"
        action = np.zeros((len(infos), spec.actions.columns), np.float32)
        unusable = []
        for row in np.flatnonzero(~last).tolist():
            if _is_possible(
                values := _action_values(self.pairs[row + later].action_info), spec.actions
            ):
                action[row] = values
            else:  # nothing keeps a heuristic within its branches
                unusable.append(row)
        if unusable:
            last[unusable] = True
            log.warning(
                "%s: leaving out %d steps whose action is missing or outside its branch, first at "
                "record %d.",
                self.path,
                len(unusable),
                unusable[0] + 1,
            )
        reward = steps.reward + steps.group_reward
        if not all(np.isfinite(column).all() for column in (*steps.obs, action, reward)):
            raise ConfigError(f"{self.path} holds numbers that are not finite. Record it again.")
        return Demonstration(steps.obs, action, reward, last, done & ~steps.interrupted)


def read(path: Path, release: Release = None) -> DemoFile:
    """`release` is that of the game. The file does not say how its uncompressed images lie."""
    try:
        return _parse(path, io.BytesIO(path.read_bytes()), release)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    except (DecodeError, ValueError, GameError) as error:
        raise ConfigError(f"{path} is damaged, or is not a demonstration.") from error


def _parse(path: Path, data: io.BytesIO, release: Release) -> DemoFile:
    classes = messages.classes(raw=True)
    meta = proto.parse_length_prefixed(classes.DemonstrationMeta, data)
    data.seek(HEADER_BYTES)
    brain = proto.parse_length_prefixed(classes.DemoBrainParameters, data)
    if not meta or not brain or not brain.brain_name:
        raise ValueError("no header")
    if meta.api_version > API_VERSION:
        raise ConfigError(
            f"{path} is a demonstration of version {meta.api_version}, which is unknown."
        )
    bare, records = _is_bare(data), list[Message]()
    while len(records) < meta.number_steps or not meta.number_steps:  # 0 if it was never closed
        try:
            kind = classes.BareRecord if bare else classes.AgentInfoActionPair
            record = proto.parse_length_prefixed(kind, data)
        except (DecodeError, ValueError):
            record = None
        if record is None:
            break
        records.append(record)
    if len(records) < meta.number_steps:
        raise ConfigError(
            f"{path} is damaged: only {len(records):,} of its {meta.number_steps:,} records can be "
            "read. Copy it again."
        )
    if not records:
        raise ConfigError(f"{path} has no records. Play for a while before the recording ends.")
    pairs = [_as_pair(record, brain) for record in records] if bare else records
    first = pairs[0].agent_info
    if not any(tuple(each.dimension_properties) == (1, 2, 2) for each in first.observations):
        release = (2, 0, 0)
    elif release and release < (3,):
        release = (3, 0, 0)
    spec = requests.behavior_spec(brain.brain_name, first, requests.action_spec(brain), release)
    by_recorder = bare or not meta.number_steps or bool(data.read(1))  # a copy of the header
    name, finished = meta.demonstration_name, bool(meta.number_steps)
    return DemoFile(path, name, brain.brain_name, spec, pairs, finished, by_recorder)


def _is_bare(data: io.BytesIO) -> bool:
    """Up to mlagents 0.11 a record stood alone, with its action inside and no sensors."""
    start = data.tell()
    try:
        pair = proto.parse_length_prefixed(messages.classes(raw=True).AgentInfoActionPair, data)
    except (DecodeError, ValueError):
        pair = None
    data.seek(start)
    return not (pair and pair.agent_info.observations)


def _as_pair(record: Message, brain: Message) -> Message:
    """As later releases would have written it: the cameras, then the vector."""
    pair = messages.classes(raw=True).AgentInfoActionPair()
    info = pair.agent_info
    for field in ("reward", "done", "max_step_reached", "action_mask"):
        setattr(info, field, getattr(record, field))
    for png, camera in zip(record.images, brain.cameras, strict=True):
        shape = [camera.height, camera.width, 1 if camera.gray_scale else 3]
        info.observations.add(shape=shape, compression_type=messages.PNG, compressed_data=png)
    info.observations.add(shape=[len(record.vector) // 4]).float_data.data = record.vector
    pair.action_info.vector_actions_deprecated = record.action
    return pair


def _is_possible(values: list[float], spec: ActionSpec) -> bool:
    indices = zip(values[spec.continuous :], spec.branches, strict=False)
    return len(values) == spec.columns and all(0 <= index < size for index, size in indices)


def _action_values(action: Message) -> list[float]:
    if action.continuous_actions or action.discrete_actions:
        return [*_floats(action.continuous_actions).tolist(), *action.discrete_actions]
    values: list[float] = _floats(action.vector_actions_deprecated).tolist()
    return values


def _floats(packed: bytes) -> Floats:
    return np.frombuffer(packed, "<f4", count=len(packed) // 4)
