"""The side channels that ML-Agents has built in, and the base for a user's own."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any
from uuid import UUID

from tiltyard.core.errors import ConfigError, GameError
from tiltyard.core.steps import Aggregation, Sampler, Stat
from tiltyard.wire import messages, schema
from tiltyard.wire.framing import Reader, Writer, frame, frames

if TYPE_CHECKING:  # a game has no use for the settings
    from tiltyard.config.run import EngineSettings

log = logging.getLogger(__name__)

ENGINE = UUID("e951342c-4f7e-11ea-b238-784f4387d1f7")
PARAMETERS = UUID("534c891e-810f-11ea-a9d0-822485860400")
STATS = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")
ANALYTICS = UUID("b664a4a9-d86f-5a5f-95cb-e8353a7e8356")
FLOAT_PROPERTIES = UUID("60ccf7d0-4f7e-11ea-b238-784f4387d1f7")

_SAMPLER_TYPES = {"uniform": 0, "gaussian": 1, "multirangeuniform": 2}


def engine_frames(engine: "EngineSettings") -> bytes:
    return b"".join(frame(ENGINE, message) for message in engine_messages(engine))


def engine_messages(engine: Any) -> Iterator[bytes]:
    """One for each attribute of `EngineSettings` that is not None."""
    settings = [
        (Writer.int32, [engine.width, engine.height]),
        (Writer.int32, [engine.quality_level]),
        (Writer.float32, [engine.time_scale]),
        (Writer.int32, [engine.target_frame_rate]),
        (Writer.int32, [engine.capture_frame_rate]),
    ]
    for kind, (write, values) in enumerate(settings):
        if None not in values:
            yield bytes(reduce(write, values, Writer().int32(kind)))


def parameter_frames(parameters: Mapping[str, Sampler], copy: int = 0, restarts: int = 0) -> bytes:
    """For one copy of the game, by its number in the whole run."""
    return b"".join(
        frame(PARAMETERS, parameter_message(name, sampler.for_copy(copy, restarts)))
        for name, sampler in parameters.items()
    )


def parameter_message(name: str, sampler: Sampler) -> bytes:
    message = Writer().string(name)
    if sampler.kind == "constant":
        return bytes(message.int32(0).float32(*sampler.numbers))
    message.int32(1).int32(sampler.seed).int32(_SAMPLER_TYPES[sampler.kind])
    if sampler.kind == "multirangeuniform":
        return bytes(message.floats(sampler.numbers))
    return bytes(message.float32(sampler.numbers[0]).float32(sampler.numbers[1]))


def read_parameter(payload: bytes) -> tuple[str, Sampler | None]:
    """The name and its sampler, which is None if it is of a kind that is unknown here."""
    message = Reader(payload)
    name, form = message.string(), message.int32()
    if form == 0:
        return name, Sampler("constant", (message.float32(),))
    seed, number = message.int32(), message.int32()
    kind: Any = next((kind for kind, n in _SAMPLER_TYPES.items() if n == number), None)
    if form != 1 or kind is None:
        return name, None
    ranges = kind == "multirangeuniform"
    numbers = message.floats() if ranges else [message.float32(), message.float32()]
    return name, Sampler(kind, tuple(numbers), seed)


def read_time_scale(payload: bytes) -> float | None:
    """The one engine setting that means something outside Unity."""
    message = Reader(payload)
    return message.float32() if message.int32() == 2 else None


def stat_frame(stat: Stat) -> bytes:
    tag, value, aggregation = stat
    return frame(STATS, bytes(Writer().string(tag).float32(value).int32(aggregation)))


def _stat(payload: bytes) -> Stat:
    message = Reader(payload)
    tag, value, method = message.string(), message.float32(), message.int32()
    try:
        return Stat(tag, value, Aggregation(method))
    except ValueError:
        raise GameError(f"The statistic '{tag}' has the unknown aggregation {method}.") from None


class SideChannel:
    """One end of a channel, in a trainer or in a game. As it stands it carries raw bytes.

    Messages from the other end collect in `received`, unless a subclass overrides `on_message`.
    """

    def __init__(self, channel_id: UUID | str) -> None:
        self.channel_id = UUID(str(channel_id))
        self.received: list[bytes] = []
        self._outbox: list[bytes] = []

    def send(self, payload: bytes | Writer) -> None:
        """Queue a message. It leaves with the next exchange; from a trainer, to every game."""
        self._outbox.append(bytes(payload))

    def on_message(self, payload: bytes) -> None:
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
        self.send(analytics_message("TrainingEnvironmentInitialized", fields))

    def behavior_initialized(self, **fields: str | int) -> None:
        self.send(analytics_message("TrainingBehaviorInitialized", fields))


def analytics_message(name: str, fields: Mapping[str, str | int]) -> bytes:
    classes = messages.classes(raw=True)
    event = getattr(classes, name)(**fields).SerializeToString()
    url = f"type.googleapis.com/{schema.PACKAGE}.{name}"
    message: bytes = classes.Any(type_url=url, value=event).SerializeToString()
    return message


class Switchboard:
    """Routes frames between the other side and the channels of this one."""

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
        """False if there is no such channel."""
        if channel := self._channels.get(channel_id):
            channel.on_message(payload)
        return channel is not None

    def outgoing(self) -> bytes:
        data = []
        for channel in self._channels.values():
            queued = channel._outbox[:]
            del channel._outbox[: len(queued)]  # another thread may have added more since
            data += [frame(channel.channel_id, payload) for payload in queued]
        return b"".join(data)

    def incoming(self, data: bytes) -> list[Stat]:
        """Deliver a game's frames, and return the statistics among them."""
        stats = []
        for channel_id, payload in frames(data):
            if channel_id == STATS:
                stats.append(_stat(payload))
            elif not self.deliver(channel_id, payload) and channel_id not in self._unknown:
                self._unknown.add(channel_id)
                log.warning("Ignoring the game's messages on unknown side channel %s.", channel_id)
        return stats
