"""Writes `.demo` files as Unity does, and recognises those that hold no step.

A file has a header of 33 bytes, then the behavior's `BrainParameters`, then one
`AgentInfoActionPair` for each record. Each message has its length in front.
"""

import io
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from google.protobuf import proto
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError

from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Actions, Steps
from tiltyard.wire import messages, records
from tiltyard.wire.messages import Message

log = logging.getLogger(__name__)

API_VERSION = 1
HEADER_BYTES = 33
_LONGEST_HEADER = 69  # with 16 letters of four bytes
_NAME_LENGTH = 16  # as in Unity
_LARGEST_EMPTY_FILE = 2**24


class DemoWriter:
    """Writes one agent's records to a file.

    Until the writer is finished the header counts no steps, and a reader reads to the file's end.
    """

    def __init__(self, file: BinaryIO, name: str, key: str, spec: BehaviorSpec) -> None:
        self._file = file
        self._spec = spec
        name = name[:_NAME_LENGTH].encode(errors="replace").decode()  # a path need not be Unicode
        self._meta = messages.classes().DemonstrationMeta(
            api_version=API_VERSION, demonstration_name=name
        )
        self.steps = self._episodes = 0
        self._reward = 0.0
        brain = messages.classes().BrainParameters()
        records.describe(brain, key, spec.actions)
        file.write(header(self._meta) + delimited(brain))

    def write(self, record: Steps, done: bool, previous: Actions) -> None:
        """Add a record of one row. As in Unity, it is stored with the action that led to it."""
        pair = messages.classes().AgentInfoActionPair()
        records.write_record(pair.agent_info, self._spec, record, 0, done, records.WireFormat())
        pair.action_info.continuous_actions = previous.continuous.astype("<f4").tobytes()
        pair.action_info.discrete_actions.extend(previous.discrete.tolist())
        self._file.write(delimited(pair))
        self.steps += 1
        self._episodes += done
        self._reward += record.reward.item()
        self._file.flush()  # so that a process that is killed loses no record

    def close(self) -> None:
        with self._file:
            self.finish()

    def finish(self) -> None:
        """Write the counts into the header, and leave the file open."""
        meta = self._meta
        meta.number_steps = self.steps
        meta.number_episodes = self._episodes + 1  # Unity's count
        meta.mean_reward = self._reward / meta.number_episodes
        fitted = header(meta)
        self._file.write(meta.SerializeToString())  # Unity leaves this copy, and readers know it
        self._file.seek(0)
        self._file.write(fitted)


def header(meta: Message) -> bytes:
    """Shortens the name in `meta` until it fits. A letter takes up to four bytes."""
    while meta.ByteSize() >= HEADER_BYTES and meta.demonstration_name:
        meta.demonstration_name = meta.demonstration_name[:-1]
    return delimited(meta).ljust(HEADER_BYTES, b"\0")


def without_empty(paths: Sequence[Path]) -> list[Path]:
    """Leaves out recordings that ended before their first step, unless there are no others."""
    empty = [path for path in paths if _is_empty(path)]
    if len(empty) == len(paths):
        return list(paths)
    for path in empty:
        log.warning("Leaving out %s, in which no step was recorded.", path)
    return [path for path in paths if path not in empty]


def _is_empty(path: Path) -> bool:
    """A step takes two records. A file that is damaged, or has lost records, is not empty."""
    if not path.is_file() or path.stat().st_size > _LARGEST_EMPTY_FILE:
        return False
    content = path.read_bytes()
    if not content:
        return True
    data = io.BytesIO(content)
    meta, brain = read_header(data)
    if meta is None or not meta.ListFields() or meta.number_steps > 1:
        return False
    if len(content) <= HEADER_BYTES:
        return True
    return brain is not None and any(read_message(Empty, data) is None for _ in range(2))


def read_header(data: io.BytesIO) -> tuple[Message | None, Message | None]:
    """Read the `DemonstrationMeta` and the `BrainParameters`. One that is damaged is None."""
    meta = read_message(messages.classes().DemonstrationMeta, data)
    # Some stored recordings have a name that ran past the header, and so moved all the rest.
    for start in range(HEADER_BYTES, _LONGEST_HEADER + 1):
        data.seek(start)
        brain = read_message(messages.classes().BrainParameters, data)
        # Outside its place, text could pass for it. In those recordings it names the team.
        if brain and brain.brain_name and (start == HEADER_BYTES or "?team=" in brain.brain_name):
            return meta, brain
    return meta, None


def read_message(kind: type[Message], data: io.BytesIO) -> Message | None:
    """Read the next message. Return None at the end of the file, or if it is damaged."""
    try:
        return proto.parse_length_prefixed(kind, data)
    except (DecodeError, OverflowError, ValueError):
        return None


def delimited(message: Message) -> bytes:
    data = io.BytesIO()
    proto.serialize_length_prefixed(message, data)
    return data.getvalue()
