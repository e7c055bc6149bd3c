"""Whatever bytes a parser is given, it reads them or refuses them with a message."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.parsers import PARSERS, Refusal, raised, samples

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NASTY = [b"\xff" * 4, b"\xff\xff\xff\x7f", b"\0\0\xc0\x7f", b"-1", b"1e999", b"null", b"[", b""]
EDITS = st.tuples(
    st.integers(0, 2**20), st.integers(0, 4), st.binary(max_size=4) | st.sampled_from(NASTY)
)


@pytest.mark.parametrize("name", PARSERS)
def test_sound_input_is_read(name):
    assert raised(name, samples()[name]) is None


@pytest.mark.parametrize("name", PARSERS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(EDITS, min_size=1, max_size=3), st.none() | st.integers(0, 2**20))
def test_damaged_input_raises_nothing_but_a_refusal(name, edits, end):
    data = bytearray(samples()[name])
    for place, length, replacement in edits:
        data[place % len(data) : place % len(data) + length] = replacement
    assert isinstance(raised(name, bytes(data[: end and end % len(data)])), Refusal | None)
