"""Grids, grey cameras, stacks and image orders, as the Unity packages send them."""

import io
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import proto
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from mlagents_envs.environment import UnityEnvironment
from tiltyard import demos as public
from tiltyard.cli import playing
from tiltyard.cli.main import main
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.load import dump, load
from tiltyard.core.errors import ConfigError, GameError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Steps
from tiltyard.envs.sources import open_games
from tiltyard.training import demos
from tiltyard.wire import requests
from tiltyard.wire.demo import HEADER_BYTES, DemoWriter

from support.client import TYPED, brain, request

KEY = "A?team=0"
BLACK = np.zeros((3, 2, 4), np.uint8)
RED = np.uint8([255, 0, 0])[:, None, None] + BLACK
GREEN = np.uint8([0, 255, 0])[:, None, None] + BLACK


def png(planes):
    data = io.BytesIO()
    Image.fromarray(planes.transpose(1, 2, 0)).save(data, "PNG")
    return data.getvalue()


def record(name, channels, data, mapping=()):
    observation = {"name": name, "shape": [channels, 2, 4], "dimension_properties": [1, 2, 2]}
    observation |= {"compression_type": 1, "compressed_data": data}
    return {"observations": [observation | {"compressed_channel_mapping": mapping}]}


def grid_pngs(frame):
    """One texture serves all of them, so the last keeps what it does not overwrite."""
    texture, data = BLACK.copy(), b""
    for start in range(0, len(frame), 3):
        part = frame[start : start + 3]
        texture[: len(part)] = part
        data += png(texture)
    return data


def stacked_grid(frames, missing, name="GridSensor-OneHot"):
    """The record of a stack [depth, channels, 2, 4] whose first frames do not exist yet."""
    depth, channels = frames.shape[:2]
    own = [0, 0, 0] if channels == 1 else [*range(channels), *[-1] * (-channels % 3)]
    mapping = [c + channels * age if c >= 0 else -1 for age in range(depth) for c in own]
    data = png(BLACK) * missing + b"".join(map(grid_pngs, frames[missing:]))
    return record(f"StackingSensor_size{depth}_{name}", depth * channels, data, mapping)


def decode(*steps):
    """The images of each step of one connection."""
    decoder = requests.Decoder(requests.Greeting("1.5.0", "3.0.0"))
    sent = [request({KEY: records}, [brain(KEY, 1)]).SerializeToString() for records in steps]
    return [decoder.decode(requests.parse(data)).decisions[KEY].obs[0] for data in sent]


def write_demo(records):
    with Path("a.demo").open("wb") as file:
        meta = TYPED.DemonstrationMeta(api_version=1, number_steps=len(records))
        proto.serialize_length_prefixed(meta, file)
        file.seek(HEADER_BYTES)
        proto.serialize_length_prefixed(TYPED.BrainParameters(**brain(KEY, 1)), file)
        for info in records:
            action = {"continuous_actions": [0.5]}
            pair = TYPED.AgentInfoActionPair(agent_info=info, action_info=action)
            proto.serialize_length_prefixed(pair, file)
    return "a.demo"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GridSensor-OneHot", 255),
        ("Camp-OneHot", 255),
        ("Heat", 255),
        ("CameraSensor", 85),
        ("GridCamera", 85),
        ("RenderTextureSensor", 85),
    ],
)
def test_red_is_the_whole_value_of_a_grid_and_a_third_of_a_grey_cameras(name, value):
    assert (decode([record(name, 1, png(RED))])[0] == value).all()
    stack = record(f"StackingSensor_size2_{name}", 2, png(RED) * 2, [0, 0, 0, 1, 1, 1])
    assert (decode([stack])[0] == value).all()


def test_a_sensor_that_has_shown_another_colour_is_a_camera_whatever_its_name():
    red, green = record("Eye", 1, png(RED)), record("Eye", 1, png(GREEN))
    first, later = decode([red, green], [red])
    assert (first == 85).all()
    assert (later == 85).all()


def test_taking_a_sensor_of_any_other_name_for_a_grid_is_said_once(caplog):
    caplog.set_level("INFO", "tiltyard")
    decode([record("GridSensor-OneHot", 1, png(RED))])
    decode([record("Heat", 1, png(RED))], [record("Heat", 1, png(RED))])
    (message,) = caplog.messages
    assert "'Heat' fills only the red" in message


@given(st.data(), st.integers(2, 5), st.integers(1, 10), st.sampled_from(["G-OneHot", "Heat"]))
def test_a_stacked_grid_is_whole_from_its_first_frame_on(data, depth, channels, name):
    frames = data.draw(arrays(np.uint8, (depth, channels, 2, 4)))
    (images,) = decode([stacked_grid(frames, missing, name) for missing in range(depth)])
    for missing, image in enumerate(images):
        expected = np.concatenate([np.zeros_like(frames[:missing]), frames[missing:]])
        np.testing.assert_array_equal(image, expected.reshape(-1, 2, 4), strict=True)
    (alone,) = decode([record(name, channels, grid_pngs(frames[0]))])
    np.testing.assert_array_equal(alone[0], frames[0])


def test_a_stack_that_lacks_a_png_of_a_real_frame_is_refused():
    with pytest.raises(GameError, match="cannot make 12 channels from the 9"):
        decode([record("Stack", 12, png(RED) * 3, range(12))])


@pytest.mark.parametrize("channels", [1, 5])
def test_demonstrations_and_the_low_level_api_see_the_same_grid(editor, port, channels):
    frames = np.full((2, channels, 2, 4), 255, np.uint8)
    first = stacked_grid(frames, missing=1)
    expected = [0] * channels + [1] * channels
    (images,) = public.read(write_demo([first, stacked_grid(frames, missing=0)])).observations
    assert (images[:, :, 0, 0] / 255).tolist() == [expected, [1] * 2 * channels]
    editor(lambda client: client.step({KEY: [first]}, [brain(KEY, 1)]))
    with closing(UnityEnvironment(base_port=port)) as env:
        env.reset()
        assert env.get_steps(KEY)[0].obs[0][0, :, 0, 0].tolist() == expected


@pytest.mark.parametrize(
    ("package", "order", "axes", "said"),
    [
        ("4.0.0", None, (1, 2, 0), "in the order HWC"),
        ("4.0.0", "hwc", (1, 2, 0), "in the order HWC"),
        ("4.0.0", "chw", (0, 1, 2), "in the order CHW"),
        ("4.0.1", "hwc", (0, 1, 2), "has no effect with 4.0.1"),
    ],
)
def test_the_order_of_package_4_0_0_is_logged_and_holds_for_its_demonstrations(
    editor, caplog, package, order, axes, said
):
    caplog.set_level("INFO", "tiltyard")
    truth = np.arange(24, dtype=np.float32).reshape(3, 2, 4)
    observation = {"shape": [3, 2, 4], "dimension_properties": [1, 2, 2]}
    sent = {"observations": [observation | {"float_data": {"data": truth.transpose(axes).ravel()}}]}
    editor(lambda client: client.step({KEY: [sent]}, [brain(KEY, 1)]), package=package)
    with closing(open_games(load(None, {"image_order": order}), None, Path("logs"))) as games:
        reports = []
        while not reports:
            reports = games.receive()
    np.testing.assert_array_equal(reports[0].decisions[KEY].obs[0][0], truth)
    assert said in caplog.text
    cloning = BehaviorSettings(behavioral_cloning={"demo_path": write_demo([sent, sent])})
    (demo,) = demos.load("A", reports[0].specs[KEY], cloning).values()
    np.testing.assert_array_equal(demo.obs[0][0], truth)


@pytest.mark.parametrize("release", [(2, 0, 1), (3, 0, 0), (4, 0, 0), (4, 0, 1), None])
def test_what_we_record_from_any_package_is_read_back_as_it_was_seen(release):
    sensors = (ObservationSpec((3, 2, 4)), ObservationSpec((3, 2, 4), as_bytes=True))
    spec = BehaviorSpec(sensors, ActionSpec(1), release)
    obs = tuple(np.arange(24, dtype=sensor.dtype).reshape(1, 3, 2, 4) for sensor in sensors)
    steps = Steps.plain(spec, np.zeros(1, int), obs, np.zeros(1, np.float32), np.zeros(1, bool))
    with Path("a.demo").open("wb") as file:
        writer = DemoWriter(file, "Name", KEY, spec)
        for done in (False, True):
            writer.write(steps, done, Actions(np.zeros(1), np.zeros(0, int)))
        writer.finish()
    cloning = BehaviorSettings(behavioral_cloning={"demo_path": "a.demo"})
    (for_training,) = demos.load("A", spec, cloning).values()
    for columns in (for_training.obs, public.read("a.demo").observations):
        np.testing.assert_array_equal([column[:1] for column in columns], obs)


@pytest.mark.parametrize("command", ["eval", "play", "record"])
def test_the_commands_that_play_take_the_order(monkeypatch, command):
    original = playing.options
    orders = []

    def options(*arguments):
        orders.append(original(*arguments).env_settings.image_order)
        raise ConfigError("That is far enough.")

    monkeypatch.setattr(playing, "options", options)
    main([command, "name", "--image-order", "chw"])
    assert orders == ["chw"]


def test_the_order_is_written_out_only_if_it_is_set():
    assert "image_order" not in dump(load(None, {}))
    assert "image_order: chw" in dump(load(None, {"image_order": "chw"}))
    with pytest.raises(ConfigError, match="--image-order"):
        load(None, {"image_order": "whc"})
