"""The `.demo` file, as Unity writes it: a header of 33 bytes, the behavior, then records."""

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
_NAME_LENGTH = 16  # as in Unity
_LARGEST_EMPTY_FILE = 2**24


class DemoWriter:
    """Until `close` the header counts no steps, which marks a file to be read to its end."""

    def __init__(self, file: BinaryIO, name: str, key: str, spec: BehaviorSpec) -> None:
        self._file, self._spec, self._classes = file, spec, messages.classes(raw=True)
        name = name[:_NAME_LENGTH].encode(errors="replace").decode()  # a path need not be Unicode
        self._meta = self._classes.DemonstrationMeta(
            api_version=API_VERSION, demonstration_name=name
        )
        self.steps, self._episodes, self._reward = 0, 0, 0.0
        brain = self._classes.BrainParameters()
        records.describe(brain, key, spec.actions)
        file.write(self._header() + _delimited(brain))

    def write(self, record: Steps, done: bool, previous: Actions) -> None:
        """One agent's record. As in Unity it holds the action that led to it."""
        pair = self._classes.AgentInfoActionPair()
        records.write_record(pair.agent_info, self._spec, record, 0, done, records.WireFormat())
        pair.action_info.continuous_actions = previous.continuous.astype("<f4").tobytes()
        pair.action_info.discrete_actions.extend(previous.discrete.tolist())
        self._file.write(_delimited(pair))
        self.steps, self._episodes = self.steps + 1, self._episodes + done
        self._reward += record.reward.item()
        self._file.flush()  # so that a process that is killed loses no record

    def close(self) -> None:
        with self._file:
            self.finish()

    def finish(self) -> None:
        meta, file = self._meta, self._file
        meta.number_steps, meta.number_episodes = self.steps, self._episodes + 1  # Unity's count
        meta.mean_reward = self._reward / meta.number_episodes
        header = self._header()
        file.write(meta.SerializeToString())  # Unity leaves this copy, and readers know it
        file.seek(0)
        file.write(header)

    def _header(self) -> bytes:
        """Shortens the name until it fits: a letter takes up to four bytes, and counts grow."""
        while self._meta.ByteSize() >= HEADER_BYTES:
            self._meta.demonstration_name = self._meta.demonstration_name[:-1]
        return _delimited(self._meta).ljust(HEADER_BYTES, b"\0")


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
    content, classes = path.read_bytes(), messages.classes(raw=True)
    if not content:
        return True
    data = io.BytesIO(content)
    meta = _next_message(classes.DemonstrationMeta, data)
    if meta is None or not meta.ListFields() or meta.number_steps > 1:
        return False
    if len(content) <= HEADER_BYTES:
        return True
    data.seek(HEADER_BYTES)
    brain = _next_message(classes.DemoBrainParameters, data)
    if brain is None or not brain.brain_name:
        return False
    return any(_next_message(Empty, data) is None for _ in range(2))


def _next_message(kind: type[Message], data: io.BytesIO) -> Message | None:
    try:
        return proto.parse_length_prefixed(kind, data)
    except (DecodeError, OverflowError, ValueError):
        return None


def _delimited(message: Message) -> bytes:
    data = io.BytesIO()
    proto.serialize_length_prefixed(message, data)
    return data.getvalue()
