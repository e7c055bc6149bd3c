"""The fast codec against its plain twin: the same messages with ordinary typed fields."""

import io
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from tiltyard.core.errors import GameError
from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Actions
from tiltyard.wire import images, replies, requests

from support.client import TYPED, agent, brain, request

KEY = "A?team=0"
FLOATS = st.floats(width=32, allow_nan=False)
WIDTHS = st.sampled_from([0, 0, 1, 2, 3, 40])
INT32 = st.integers(-(2**31), 2**31 - 1)


def decode(records, described=None, package="3.0.0"):
    message = request({KEY: records, "Idle?team=0": []}, [described or brain(KEY, 1, [2, 1])])
    decoder = requests.Decoder(requests.Greeting("1.5.0", package))
    return decoder.decode(requests.parse(message.SerializeToString()))


@st.composite
def scenes(draw):
    size = draw(st.integers(0, 4))
    record = st.builds(
        agent,
        INT32,
        st.lists(FLOATS, min_size=size, max_size=size),
        reward=FLOATS,
        done=st.booleans(),
        max_step_reached=st.booleans(),
        action_mask=st.lists(st.booleans(), max_size=4),
        group_id=INT32,
        group_reward=FLOATS,
    )
    return draw(st.lists(record, max_size=6))


@given(scenes())
def test_records_become_columns_in_their_order(records):
    report = decode(records)
    for done, by_key in [(False, report.decisions), (True, report.terminals)]:
        rows = [record for record in records if record["done"] == done]
        assert list(by_key) == [KEY] * bool(rows)
        for i, row in enumerate(rows):
            steps, mask = by_key[KEY], row["action_mask"]
            assert len(steps.agent) == len(rows)
            assert steps.obs[0][i].tolist() == row["observations"][0]["float_data"]["data"]
            assert (steps.agent[i], steps.reward[i]) == (row["id"], row["reward"])
            assert (steps.group[i], steps.group_reward[i]) == (row["group_id"], row["group_reward"])
            assert steps.interrupted[i] == (done and row["max_step_reached"])
            assert (~steps.action_mask[i]).tolist() == (mask if len(mask) == 3 else [False] * 3)


@given(st.data(), st.integers(1, 5), WIDTHS, WIDTHS, st.binary(max_size=9))
def test_replies_equal_those_built_field_by_field(data, n, continuous, branches, side):
    most = data.draw(st.sampled_from([127, 128, 70000]))
    actions = Actions(
        data.draw(arrays(np.float32, (n, continuous), elements=FLOATS)),
        data.draw(arrays(np.int32, (n, branches), elements=st.integers(0, most))),
    )
    rows = [
        {"vector_actions_deprecated": c + d, "continuous_actions": c, "discrete_actions": d}
        for c, d in zip(actions.continuous.tolist(), actions.discrete.tolist(), strict=True)
    ]
    rl_input = {"agent_actions": [{"key": KEY, "value": {"value": rows}}], "side_channel": side}
    plain = TYPED.UnityMessage(header={"status": 200}, unity_input={"rl_input": rl_input})
    assert replies.step({KEY: actions}, side) == plain.SerializeToString()


def test_a_reply_without_actions_still_has_its_input():
    assert TYPED.UnityMessage.FromString(replies.step({})).unity_input.HasField("rl_input")


def test_a_reply_that_unity_would_reject_is_explained():
    with pytest.raises(GameError, match="at most 4,194,304"):
        replies.step({KEY: Actions(np.ones((600, 1000), np.float32), np.ones((600, 0), np.int32))})


@given(st.integers(0, 150), st.integers(0, 255))
def test_a_damaged_request_decodes_or_is_refused(at, byte):
    records = [agent(1, [1, 2], action_mask=[0, 1, 0]), agent(2, [3, 4], done=True)]
    data = bytearray(request({KEY: records}, [brain(KEY, 1, [2, 1])]).SerializeToString())
    data[at % len(data)] = byte
    try:
        report = requests.Decoder(requests.Greeting("1.5.0", "")).decode(
            requests.parse(bytes(data))
        )
    except GameError:
        return
    for key, steps in [*report.decisions.items(), *report.terminals.items()]:
        shapes = [(len(steps.agent), *sensor.shape) for sensor in report.specs[key].observations]
        assert [column.shape for column in steps.obs] == shapes


@pytest.mark.parametrize(
    ("kind", "sizes", "expected"), [(1, [3], ActionSpec(3)), (0, [2, 5], ActionSpec(0, (2, 5)))]
)
def test_actions_of_protocols_before_1_3(kind, sizes, expected):
    old = {"brain_name": KEY, "space_type_deprecated": kind, "action_size_deprecated": sizes}
    assert decode([agent(0, [1])], old).specs[KEY].actions == expected


@pytest.mark.parametrize(
    ("records", "described", "complaint"),
    [
        ([agent(0, [1, 2]), agent(1, [1])], None, "'Vec' has 1 values instead of 2"),
        ([agent(0, [1]), {"id": 1}], None, r"agents have \[0, 1\] sensors"),
        ([agent(0, [1])], brain("Other"), "without describing"),
        ([agent(0, [1])], brain(KEY, 0, [0]), "size of at least 1"),
    ],
)
def test_unusable_records_are_explained(records, described, complaint):
    with pytest.raises(GameError, match=complaint):
        decode(records, described)


def pngs(planes):
    data = io.BytesIO()
    for start in range(0, len(planes), 3):
        Image.fromarray(planes[start : start + 3].transpose(1, 2, 0)).save(data, "PNG")
    return data.getvalue()


def image(package="3.0.0", **fields):
    return decode([{"observations": [fields]}], package=package).decisions[KEY].obs[0][0]


@pytest.mark.parametrize(
    ("package", "shape", "properties", "order"),
    [
        ("1.0.8", [4, 5, 2], [], (1, 2, 0)),
        ("2.0.1", [4, 5, 2], [2, 2, 1], (1, 2, 0)),
        ("3.0.0-exp.1", [2, 4, 5], [1, 2, 2], (1, 2, 0)),
        ("4.0.0", [2, 4, 5], [], (1, 2, 0)),
        ("4.0.1", [2, 4, 5], [1, 2, 2], (0, 1, 2)),
    ],
)
def test_uncompressed_images_of_every_package_arrive_alike(package, shape, properties, order):
    truth = np.arange(40, dtype=np.float32).reshape(2, 4, 5)
    sent = {"data": truth.transpose(order).ravel().tolist()}
    got = image(package, shape=shape, dimension_properties=properties, float_data=sent)
    np.testing.assert_array_equal(got, truth)


@given(arrays(np.uint8, (6, 4, 5)))
def test_joined_pngs_keep_their_bytes(planes):
    fields = {"compression_type": 1, "compressed_data": pngs(planes)}
    np.testing.assert_array_equal(image(shape=[4, 4, 5], **fields), planes[:4], strict=True)
    np.testing.assert_array_equal(image("2.0.1", shape=[4, 5, 6], **fields), planes)
    skipping = image(shape=[3, 4, 5], compressed_channel_mapping=[0, 1, -1, 2, -1, -1], **fields)
    np.testing.assert_array_equal(skipping, planes[[0, 1, 3]])
    grey = image(shape=[2, 4, 5], compressed_channel_mapping=[0, 0, 0, 1, 1, 1], **fields)
    np.testing.assert_allclose(grey, planes.reshape(2, 3, 4, 5).mean(axis=1), atol=0.5)
    np.testing.assert_array_equal(image(shape=[1, 4, 5], **fields), grey[:1])


@given(arrays(np.uint8, (3, 4, 5, 4)), st.sampled_from(["RGB", "RGBA", "P", "L"]), st.booleans())
def test_a_batch_of_pngs_is_what_pillow_opens_one_by_one(pixels, mode, in_parallel):
    files = [io.BytesIO() for _ in pixels]
    for file, each in zip(files, pixels, strict=True):
        Image.fromarray(each).convert(mode).save(file, "PNG")
    fields = {"shape": [3, 4, 5], "compression_type": 1}
    records = [{"observations": [fields | {"compressed_data": f.getvalue()}]} for f in files]
    with mock.patch.object(images, "_PARALLEL_BYTES", 0 if in_parallel else 2**30):
        (decoded,) = decode(records).decisions[KEY].obs
    plain = np.array([Image.open(file).convert("RGB") for file in files])
    np.testing.assert_array_equal(decoded, plain.transpose(0, 3, 1, 2), strict=True)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"shape": [3, 8, 8]}, "5x4 PNG instead of 8x8"),
        ({"shape": [5, 4, 5]}, "cannot make 5 channels"),
        ({"compressed_channel_mapping": [0, 2, 2]}, "cannot make 3 channels"),
        ({"compressed_data": b"not a picture at all, is it"}, "no complete PNG"),
    ],
)
def test_unusable_pngs_are_explained(change, complaint):
    data = pngs(np.zeros((3, 4, 5), np.uint8))
    with pytest.raises(GameError, match=complaint):
        image(**{"shape": [3, 4, 5], "compression_type": 1, "compressed_data": data} | change)
