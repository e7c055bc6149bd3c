"""Reads `.demo` files of all four generations, finished or not."""

import io
import logging
from collections.abc import Iterator
from itertools import chain, islice, pairwise, zip_longest
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import psutil
from google.protobuf import proto
from google.protobuf.message import DecodeError

from tiltyard.core import limits
from tiltyard.core.errors import ConfigError, GameError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, Release
from tiltyard.core.steps import Bools, Demonstration, Floats, Steps
from tiltyard.wire import messages, requests
from tiltyard.wire.demo import API_VERSION, HEADER_BYTES
from tiltyard.wire.messages import Message

log = logging.getLogger(__name__)

Order = Literal["recorder", "aligned"]
_AT_ONCE = 4096
_LONGEST_HEADER = 69  # with 16 letters of four bytes
_UNREADABLE = (DecodeError, OverflowError, ValueError)


class Pairs:
    """A record and an action each. They are parsed as needed, as a parsed one takes a kilobyte."""

    def __init__(self, encoded: list[bytes]) -> None:
        self._encoded = encoded
        self._parse = messages.classes(raw=True).AgentInfoActionPair.FromString

    def __len__(self) -> int:
        return len(self._encoded)

    def __getitem__(self, index: int) -> Message:
        return self._parse(self._encoded[index])

    def __iter__(self) -> Iterator[Message]:
        return map(self._parse, self._encoded)


class DemoFile(NamedTuple):
    path: Path
    name: str
    key: str  # of the behavior
    spec: BehaviorSpec  # as the file describes it, which leaves out the actions of extra actuators
    pairs: Pairs
    by_recorder: bool  # it has the marks of a file that no script has rewritten

    @property
    def order(self) -> Order:
        """A recorder stores each action with the record after it, so episodes begin with zeros."""
        if self.by_recorder:
            return "recorder"
        firsts = chain([self.pairs[0]], (b for a, b in pairwise(self.pairs) if a.agent_info.done))
        blank = not any(any(_action_values(pair.action_info)) for pair in firsts)
        complete = _action_values(self.pairs[-1].action_info)  # shifting leaves the last without
        return "recorder" if blank and complete else "aligned"

    @property
    def action_columns(self) -> int:
        return max(len(_action_values(pair.action_info)) for pair in islice(self.pairs, 2))

    @property
    def all_actions(self) -> ActionSpec:
        """With those of extra actuators, whose branches are as large as the choices made."""
        if self.action_columns <= (own := self.spec.actions).columns:
            return own
        given = (pair.action_info for pair in self.pairs)
        seen = {(len(each.continuous_actions) // 4, *each.discrete_actions) for each in given}
        sizes, *columns = zip_longest(*seen, fillvalue=0)
        continuous = max(own.continuous, *sizes)
        return ActionSpec(
            continuous, own.branches + tuple(max(c) + 1 for c in columns)[len(own.branches) :]
        )

    def columns(self, spec: BehaviorSpec, order: Order | None) -> tuple[Steps, Bools, Floats]:
        """The records, which of them end an episode, and the action taken on each: NaN if none.

        `spec` has the file's shapes, and all of its actions.
        """
        infos, count = (pair.agent_info for pair in self.pairs), len(self.pairs)
        size = 2 * count * (spec.row_bytes + 4 * spec.actions.columns)
        if size > (free := psutil.virtual_memory().available):
            raise ConfigError(
                f"Loading {self.path} needs {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB of "
                "memory are free."
            )
        try:
            limits.check_spec(self.key, spec)
            pieces = iter(lambda: list(islice(infos, _AT_ONCE)), [])
            reader = requests.StepReader(self.key, spec)
            steps = Steps.join([reader.read(piece, ended=True) for piece in pieces])
        except GameError as error:
            raise ConfigError(f"{self.path} is damaged. {error}") from error
        done = np.array([pair.agent_info.done for pair in self.pairs])
        action = np.full((count, spec.actions.columns), np.nan, np.float32)
        for row, pair in enumerate(islice(self.pairs, (order or self.order) == "recorder", None)):
            if len(values := _action_values(pair.action_info)) == action.shape[1] and not done[row]:
                action[row] = values
        return steps, done, action

    def demonstration(self, spec: BehaviorSpec, order: Order | None = None) -> Demonstration:
        steps, done, action = self.columns(spec, order)
        reward, last = steps.reward + steps.group_reward, np.append(done[:-1], True)
        if not all(np.isfinite(column).all() for column in (*steps.obs, reward)):
            raise ConfigError(f"{self.path} holds numbers that are not finite. Record it again.")
        indices = action[:, spec.actions.continuous :]  # nothing keeps a heuristic within bounds
        usable = np.isfinite(action).all(1) & (
            (indices >= 0) & (indices < spec.actions.branches)
        ).all(1)
        if (unusable := np.flatnonzero(~usable & ~last)).size:
            log.warning(
                "%s: leaving out %d steps whose action is missing or outside its branch, first at "
                "record %d.",
                *(self.path, len(unusable), unusable[0] + 1),
            )
        action[~usable] = 0
        terminated = done & ~steps.interrupted
        return Demonstration(
            steps.obs, action, reward, last | ~usable, terminated, steps.action_mask
        )


def read(path: Path, release: Release = None) -> DemoFile:
    """`release` is that of the game. The file does not say how its uncompressed images lie."""
    try:
        if path.stat().st_size > limits.DEMO_BYTES:
            raise ConfigError(f"{path} is larger than a demonstration may be (4 GiB).")
        return _parse(path, io.BytesIO(path.read_bytes()), release)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    except (*_UNREADABLE, GameError) as error:
        raise ConfigError(f"{path} is damaged, or is not a demonstration.") from error


def _parse(path: Path, data: io.BytesIO, release: Release) -> DemoFile:
    classes = messages.classes(raw=True)
    meta = proto.parse_length_prefixed(classes.DemonstrationMeta, data)
    brain = _read_behavior(data)
    if not meta or not brain:
        raise ValueError("no header")
    if meta.api_version > API_VERSION:
        raise ConfigError(
            f"{path} is a demonstration of version {meta.api_version}, which is unknown."
        )
    bare, records = _is_bare(data), list[bytes]()
    while len(records) < meta.number_steps or not meta.number_steps:  # 0 if it was never closed
        try:
            kind = classes.BareRecord if bare else classes.AgentInfoActionPair
            record = proto.parse_length_prefixed(kind, data)
        except _UNREADABLE:
            record = None
        if record is None:
            break
        records.append((_as_pair(record, brain) if bare else record).SerializeToString())
    if len(records) < meta.number_steps:
        raise ConfigError(
            f"{path} is damaged: only {len(records):,} of its {meta.number_steps:,} records can be "
            "read. Copy it again."
        )
    if not records:
        raise ConfigError(f"{path} has no records. Play for a while before the recording ends.")
    pairs = Pairs(records)
    first = pairs[0].agent_info
    if not any(tuple(each.dimension_properties) == (1, 2, 2) for each in first.observations):
        release = (2, 0, 0)
    elif release and release < (3,):
        release = (3, 0, 0)
    spec = requests.behavior_spec(brain.brain_name, first, requests.action_spec(brain), release)
    by_recorder = bare or not meta.number_steps or bool(data.read(1))  # a copy of the header
    if not meta.number_steps:
        log.warning("%s was never finished. It has %d whole records.", path, len(pairs))
    return DemoFile(path, meta.demonstration_name, brain.brain_name, spec, pairs, by_recorder)


def _read_behavior(data: io.BytesIO) -> Message | None:
    """Tiltyard once let a name that is not ASCII run past the header, which moved all the rest."""
    for start in range(HEADER_BYTES, _LONGEST_HEADER + 1):
        data.seek(start)
        try:
            brain = proto.parse_length_prefixed(
                messages.classes(raw=True).DemoBrainParameters, data
            )
        except _UNREADABLE:
            continue
        # Elsewhere than in its place, text could pass for it. Ours always names the team.
        if brain and brain.brain_name and (start == HEADER_BYTES or "?team=" in brain.brain_name):
            return brain
    return None


def _is_bare(data: io.BytesIO) -> bool:
    """Up to mlagents 0.11 a record stood alone, with its action inside and no sensors."""
    start = data.tell()
    try:
        pair = proto.parse_length_prefixed(messages.classes(raw=True).AgentInfoActionPair, data)
    except _UNREADABLE:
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


def _action_values(action: Message) -> list[float]:
    if action.continuous_actions or action.discrete_actions:
        return [*_floats(action.continuous_actions).tolist(), *action.discrete_actions]
    values: list[float] = _floats(action.vector_actions_deprecated).tolist()
    return values


def _floats(packed: bytes) -> Floats:
    return np.frombuffer(packed, "<f4", count=len(packed) // 4)
