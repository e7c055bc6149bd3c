"""The side channels that ML-Agents has built in, and the base for a user's own."""

import logging
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from uuid import UUID

from google.protobuf.any_pb2 import Any as AnyMessage

from tiltyard.core.errors import ConfigError, GameError
from tiltyard.core.steps import Aggregation, Sampler, Stat
from tiltyard.wire import messages
from tiltyard.wire.framing import Reader, Writer, frame, frame_queued, frames

log = logging.getLogger(__name__)

ENGINE = UUID("e951342c-4f7e-11ea-b238-784f4387d1f7")
PARAMETERS = UUID("534c891e-810f-11ea-a9d0-822485860400")
STATS = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")
ANALYTICS = UUID("b664a4a9-d86f-5a5f-95cb-e8353a7e8356")
FLOAT_PROPERTIES = UUID("60ccf7d0-4f7e-11ea-b238-784f4387d1f7")

_TIME_SCALE = 2  # the kind of engine message
_CONSTANT, _SAMPLER = 0, 1  # the two forms of a parameter message
_SAMPLER_KINDS: tuple[Any, ...] = ("uniform", "gaussian", "multirangeuniform")  # by their number


def engine_frames(engine: Any) -> bytes:
    return b"".join(frame(ENGINE, message) for message in engine_messages(engine))


def engine_messages(engine: Any) -> Iterator[bytes]:
    """Yield a message for each setting that is not None.

    `engine` has the attributes of `EngineSettings`.
    """
    settings = [
        ("ii", engine.width, engine.height),
        ("i", engine.quality_level),
        ("f", engine.time_scale),
        ("i", engine.target_frame_rate),
        ("i", engine.capture_frame_rate),
    ]
    for kind, (layout, *values) in enumerate(settings):
        if None not in values:
            yield struct.pack(f"<i{layout}", kind, *values)


def read_time_scale(payload: bytes) -> float | None:
    """Return the time scale in an engine message, or None if it holds another setting."""
    message = Reader(payload)
    return message.float32() if message.int32() == _TIME_SCALE else None


def parameter_frames(parameters: Mapping[str, Sampler], copy: int = 0, restarts: int = 0) -> bytes:
    """Encode environment parameters for one game. `copy` is its number in the whole run."""
    return b"".join(
        frame(PARAMETERS, parameter_message(name, sampler.for_copy(copy, restarts)))
        for name, sampler in parameters.items()
    )


def parameter_message(name: str, sampler: Sampler) -> bytes:
    message = Writer().string(name)
    if sampler.kind == "constant":
        return bytes(message.int32(_CONSTANT).float32(sampler.numbers[0]))
    message.int32(_SAMPLER).int32(sampler.seed).int32(_SAMPLER_KINDS.index(sampler.kind))
    if sampler.kind == "multirangeuniform":
        return bytes(message.floats(sampler.numbers))
    return bytes(message.float32(sampler.numbers[0]).float32(sampler.numbers[1]))


def read_parameter(payload: bytes) -> tuple[str, Sampler | None]:
    """Return a parameter's name and its sampler. A sampler of an unknown kind is None."""
    message = Reader(payload)
    name = message.string()
    form = message.int32()
    if form == _CONSTANT:
        return name, Sampler("constant", (message.float32(),))
    seed = message.int32()
    kind = dict(enumerate(_SAMPLER_KINDS)).get(message.int32())
    if form != _SAMPLER or kind is None:
        return name, None
    if kind == "multirangeuniform":
        return name, Sampler(kind, tuple(message.floats()), seed)
    return name, Sampler(kind, (message.float32(), message.float32()), seed)


def stat_frame(stat: Stat) -> bytes:
    message = Writer().string(stat.tag).float32(stat.value).int32(stat.aggregation)
    return frame(STATS, bytes(message))


def _read_stat(payload: bytes) -> Stat:
    message = Reader(payload)
    tag, value, method = message.string(), message.float32(), message.int32()
    try:
        return Stat(tag, value, Aggregation(method))
    except ValueError:
        raise GameError(f"The statistic '{tag}' has the unknown aggregation {method}.") from None


def analytics_message(name: str, **fields: str | int) -> bytes:
    """Encode an event. `name` is that of its message in `messages.SCHEMA`."""
    message = AnyMessage()
    message.Pack(getattr(messages.classes(), name)(**fields))
    return message.SerializeToString()


class SideChannel:
    """One end of a channel, in a trainer or in a game. This base class carries raw bytes.

    Messages from the other end collect in `received`, unless a subclass overrides `on_message`.
    """

    def __init__(self, channel_id: UUID | str) -> None:
        self.channel_id = UUID(str(channel_id))
        self.received: list[bytes] = []
        self._outbox: list[bytes] = []

    def send(self, payload: bytes | Writer) -> None:
        """Queue a message for the next exchange. A trainer's message goes to every game."""
        self._outbox.append(bytes(payload))

    def on_message(self, payload: bytes) -> None:
        """Handle a message from the other end."""
        self.received.append(payload)


class FloatProperties(SideChannel):
    """Named numbers that either side can set. `values` holds the latest of each."""

    def __init__(self, channel_id: UUID | str = FLOAT_PROPERTIES) -> None:
        super().__init__(channel_id)
        self.values: dict[str, float] = {}

    def set(self, key: str, value: float) -> None:
        self.send(Writer().string(key).float32(value))
        self.values[key] = value

    def on_message(self, payload: bytes) -> None:
        message = Reader(payload)
        key = message.string()
        self.values[key] = message.float32()


class TrainingAnalytics(SideChannel):
    """Events that the game hands to Unity's analytics. Tiltyard sends none by itself."""

    def __init__(self) -> None:
        super().__init__(ANALYTICS)

    def environment_initialized(self, **fields: str | int) -> None:
        self.send(analytics_message("TrainingEnvironmentInitialized", **fields))

    def behavior_initialized(self, **fields: str | int) -> None:
        self.send(analytics_message("TrainingBehaviorInitialized", **fields))


class ChannelRouter:
    """Routes incoming frames to their channels, and collects the channels' outgoing frames."""

    def __init__(self, channels: Iterable[SideChannel] = ()) -> None:
        self._channels: dict[UUID, SideChannel] = {}
        self._unknown: set[UUID] = set()
        for channel in channels:
            self.add(channel)

    def add(self, channel: SideChannel) -> None:
        if channel.channel_id in (*self._channels, ENGINE, PARAMETERS, STATS):
            raise ConfigError(f"Two side channels have the id {channel.channel_id}.")
        self._channels[channel.channel_id] = channel

    def deliver(self, channel_id: UUID, payload: bytes) -> bool:
        """Give a message to its channel. Return False if there is no such channel."""
        channel = self._channels.get(channel_id)
        if channel is not None:
            channel.on_message(payload)
        return channel is not None

    def outgoing(self) -> bytes:
        """Return the frames of all queued messages, and empty the queues."""
        return b"".join(frame_queued(key, each._outbox) for key, each in self._channels.items())

    def incoming(self, data: bytes) -> list[Stat]:
        """Deliver a game's frames, and return the statistics among them."""
        stats = []
        for channel_id, payload in frames(data):
            if channel_id == STATS:
                stats.append(_read_stat(payload))
            elif not self.deliver(channel_id, payload) and channel_id not in self._unknown:
                self._unknown.add(channel_id)
                log.warning("Ignoring the game's messages on unknown side channel %s.", channel_id)
        return stats
