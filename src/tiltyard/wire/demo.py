"""The `.demo` file, as Unity writes it: a header of 33 bytes, the behavior, then records."""

import io
from typing import BinaryIO

from google.protobuf import proto

from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Actions, Steps
from tiltyard.wire import messages, records
from tiltyard.wire.messages import Message

API_VERSION = 1
HEADER_BYTES = 33


class DemoWriter:
    """Until `close` the header counts no steps, which marks a file to be read to its end."""

    def __init__(self, file: BinaryIO, name: str, key: str, spec: BehaviorSpec) -> None:
        self._file, self._spec, self._classes = file, spec, messages.classes(raw=True)
        self._meta = self._classes.DemonstrationMeta(
            api_version=API_VERSION, demonstration_name=name
        )
        self.steps, self._episodes, self._reward = 0, 0, 0.0
        brain = self._classes.BrainParameters()
        records.describe(brain, key, spec.actions)
        file.write(_delimited(self._meta).ljust(HEADER_BYTES, b"\0") + _delimited(brain))

    def write(self, record: Steps, done: bool, previous: Actions) -> None:
        """One agent's record. As in Unity it holds the action that led to it."""
        pair = self._classes.AgentInfoActionPair()
        records.write_record(pair.agent_info, self._spec, record, 0, done, records.Dialect())
        pair.action_info.continuous_actions = previous.continuous.astype("<f4").tobytes()
        pair.action_info.discrete_actions.extend(previous.discrete.tolist())
        self._file.write(_delimited(pair))
        self.steps, self._episodes = self.steps + 1, self._episodes + done
        self._reward += record.reward.item()
        if done:
            self._file.flush()

    def close(self) -> None:
        with self._file:
            self.finish()

    def finish(self) -> None:
        meta, file = self._meta, self._file
        meta.number_steps, meta.number_episodes = self.steps, self._episodes + 1  # Unity's count
        meta.mean_reward = self._reward / meta.number_episodes
        while meta.ByteSize() >= HEADER_BYTES:  # large counts would run into the behavior
            meta.demonstration_name = meta.demonstration_name[:-1]
        file.write(meta.SerializeToString())  # Unity leaves this copy, and readers know it
        file.seek(0)
        file.write(_delimited(meta))


def _delimited(message: Message) -> bytes:
    data = io.BytesIO()
    proto.serialize_length_prefixed(message, data)
    return data.getvalue()
