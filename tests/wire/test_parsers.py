"""Whatever bytes a parser is given, it reads them or refuses them with a message."""

import json
import re
from pathlib import Path

import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from tiltyard import TiltyardError
from tiltyard.core import limits

from support.parsers import PARSERS, Refusal, api2_sample, api4_sample, raised, samples

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
NASTY = [b"\xff" * 4, b"\xff\xff\xff\x7f", b"\0\0\xc0\x7f", b"-1", b"1e999", b"null", b"[", b""]
EDITS = st.tuples(
    st.integers(0, 2**20), st.integers(0, 4), st.binary(max_size=4) | st.sampled_from(NASTY)
)


@pytest.mark.parametrize("name", PARSERS)
def test_sound_input_is_read(name):
    assert raised(name, samples()[name]) is None


@pytest.mark.parametrize("name", PARSERS)
@in_one_folder
@given(st.lists(EDITS, min_size=1, max_size=3), st.none() | st.integers(0, 2**20))
def test_damaged_input_raises_nothing_but_a_refusal(name, edits, end):
    data = bytearray(samples()[name])
    for place, length, replacement in edits:
        data[place % len(data) : place % len(data) + length] = replacement
    assert isinstance(raised(name, bytes(data[: end and end % len(data)])), Refusal | None)


SIZES = st.sampled_from([-(2**31), -1, 0, 1, 3, 2**16, 2**31 - 1])
ODD = [None, True, -1, 0, 2**31, 10**400, 0.5, 1e300, float("inf"), float("nan"), "", "A", {}, []]
ODD += [[each] for each in ODD] + [[[1, 2]], {"a": None}, {"a": "b"}]


@pytest.mark.parametrize(
    ("part", "keys"),
    [
        (None, "AcademyName resetParameters brainNames externalBrainNames brainParameters"),
        ("brain", "stateSize actionSize memorySize cameraResolutions stateSpaceType"),
        ("state", "brain_name agents rewards dones states memories actions"),
    ],
)
def test_any_value_may_stand_anywhere_in_the_json_of_api_2(part, keys):
    for change in ({key: value} for key in keys.split() for value in ODD):
        data = api2_sample(**({part: change} if part else change))
        assert isinstance(raised("api2", data), Refusal | None), change


@given(SIZES, SIZES, SIZES, SIZES, st.booleans())
def test_a_brain_of_api_4_may_claim_any_size(state, stacked, actions, side, continuous):
    sizes = {"state_size": state, "stacked": stacked, "action_size": actions}
    data = api4_sample(**sizes, continuous_state=continuous, cameras=[{"width": side, "height": 2}])
    assert isinstance(raised("api4", data), Refusal | None)


def test_any_value_may_stand_anywhere_in_a_checkpoints_header():
    header = json.loads(samples()["header"])
    sensor = header["spec"]["observations"][0]
    for part in [header, sensor, header["progress"], header["progress"]["shared"]]:
        for key, usual in part.items():
            for part[key] in ODD:
                outcome = raised("header", json.dumps(header).encode())
                assert isinstance(outcome, Refusal | None), (key, part[key])
            part[key] = usual


def bare(operator, *fields):
    def change(graph):
        node = graph.node.add(op_type=operator, input=["version_number"], output=["x"])
        node.attribute.add(name="value")
        node.ClearField(*fields)

    return change


def retyped(number):
    return lambda graph: [setattr(tensor, "data_type", number) for tensor in graph.initializer]


@pytest.mark.parametrize(
    "change", [bare("Constant", "output"), bare("Identity", "input"), retyped(0), retyped(99)]
)
def test_models_that_atheris_found_are_refused(change):
    model = onnx.load_from_string(samples()["model"])
    change(model.graph)
    assert "f.onnx is damaged" in str(raised("model", model.SerializeToString()))


def test_a_demo_that_atheris_found_is_refused():
    """Its first length is beyond 2**63."""
    assert "f.demo is damaged" in str(raised("demo", b"\xff" * 9 + b"\x01" + bytes(40)))


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("demo", "DEMO_BYTES"),
        ("demo-npz", "DEMO_BYTES"),
        ("model", "MODEL_BYTES"),
        ("checkpoint", "CHECKPOINT_BYTES"),
        ("messages", "STEP_BYTES"),
        ("messages", "AGENTS"),
        ("messages", "BEHAVIORS"),
        ("api4", "STEP_BYTES"),
    ],
)
def test_input_past_a_limit_is_refused(monkeypatch, name, limit):
    data = samples()[name]
    monkeypatch.setattr(limits, limit, 0)
    assert isinstance(error := raised(name, data), TiltyardError)
    assert re.search("limit|larger than|more than", str(error))


def test_a_small_png_that_claims_to_be_huge_is_refused_before_it_is_unpacked():
    Image.new("1", (9000, 9000)).save("bomb.png")
    assert "sent a 9000x9000 PNG instead of 2x2" in str(
        raised("png", Path("bomb.png").read_bytes())
    )
