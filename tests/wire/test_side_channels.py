import struct
from uuid import UUID

import pytest
from google.protobuf import any_pb2
from hypothesis import given
from hypothesis import strategies as st

from tiltyard import TiltyardError
from tiltyard.config.run import EngineSettings
from tiltyard.core.steps import Sampler
from tiltyard.side_channels import FloatProperties, Reader, SideChannel, TrainingAnalytics, Writer
from tiltyard.wire import channels
from tiltyard.wire.framing import frame, frames

FLOATS = st.floats(width=32, allow_nan=False)
VALUES = st.one_of(
    st.tuples(st.just("boolean"), st.booleans()),
    st.tuples(st.just("int32"), st.integers(-(2**31), 2**31 - 1)),
    st.tuples(st.just("float32"), FLOATS),
    st.tuples(st.just("floats"), st.lists(FLOATS)),
    st.tuples(st.just("string"), st.text(st.characters(max_codepoint=127))),
)


@given(st.lists(VALUES))
def test_values_come_back_as_written(values):
    writer = Writer()
    for kind, value in values:
        getattr(writer, kind)(value)
    reader = Reader(bytes(writer))
    assert [(kind, getattr(reader, kind)()) for kind, _ in values] == values
    assert (reader.int32(7), reader.string("end"), reader.floats()) == (7, "end", [])


@given(st.lists(st.tuples(st.uuids(), st.binary()), min_size=1))
def test_frames_come_back_and_a_cut_one_is_refused(messages):
    data = b"".join(frame(*message) for message in messages)
    assert list(frames(data)) == messages
    with pytest.raises(TiltyardError, match="cut short"):
        list(frames(data[:-1]))


def test_engine_settings_have_unitys_layout():
    data = channels.engine_frames(EngineSettings(width=640, height=480))
    time_scale = "2c3451e97e4fea11b238784f4387d1f7 08000000 02000000 0000a041"
    assert bytes.fromhex(time_scale) in data
    assert [payload for _, payload in frames(data)] == [
        struct.pack("<iii", 0, 640, 480),
        struct.pack("<ii", 1, 5),
        struct.pack("<if", 2, 20),
        struct.pack("<ii", 3, -1),
        struct.pack("<ii", 4, 60),
    ]


@pytest.mark.parametrize(
    ("sampler", "tail"),
    [
        (Sampler("constant", (2.5,), 9), struct.pack("<if", 0, 2.5)),
        (Sampler("uniform", (1, 2), 9), struct.pack("<iiiff", 1, 9, 0, 1, 2)),
        (Sampler("gaussian", (1, 2), 9), struct.pack("<iiiff", 1, 9, 1, 1, 2)),
        (
            Sampler("multirangeuniform", (1, 2, 5, 6), 9),
            struct.pack("<4i4f", 1, 9, 2, 4, 1, 2, 5, 6),
        ),
    ],
)
def test_parameters_have_unitys_layout(sampler, tail):
    channel = UUID("534c891e-810f-11ea-a9d0-822485860400")
    data = channels.parameter_frames({"mass": sampler})
    assert list(frames(data)) == [(channel, b"\4\0\0\0mass" + tail)]


def test_messages_reach_their_channel_and_strangers_are_named_once(caplog):
    raw, properties, stranger = SideChannel(UUID(int=1)), FloatProperties(), UUID(int=2)
    router = channels.ChannelRouter([raw, properties])
    stats = router.incoming(
        frame(raw.channel_id, b"hello")
        + frame(stranger, b"") * 2
        + frame(properties.channel_id, b"\1\0\0\0g" + struct.pack("<f", 9.5))
        + frame(channels.STATS, b"\1\0\0\0k" + struct.pack("<fi", 3, 2))
    )
    assert (raw.received, properties.values, stats) == ([b"hello"], {"g": 9.5}, [("k", 3, 2)])
    assert caplog.text.count(str(stranger)) == 1
    properties.set("h", 1)
    assert router.outgoing() == frame(properties.channel_id, b"\1\0\0\0h" + struct.pack("<f", 1))
    assert router.outgoing() == b""


def test_an_analytics_event_is_a_protobuf_any():
    analytics = TrainingAnalytics()
    analytics.behavior_initialized(trainer_type="ppo")
    ((_, payload),) = frames(channels.ChannelRouter([analytics]).outgoing())
    event = any_pb2.Any.FromString(payload)
    assert event.type_url == "type.googleapis.com/communicator_objects.TrainingBehaviorInitialized"
    assert event.value == b"\x12\x03ppo"


def test_an_id_cannot_be_used_twice():
    with pytest.raises(TiltyardError, match="Two side channels"):
        channels.ChannelRouter([FloatProperties(), FloatProperties()])
