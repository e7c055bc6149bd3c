import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from tiltyard import TiltyardError
from tiltyard.envs.foreign import space_metadata
from tiltyard.envs.foreign.spaces import SpaceAdapter

SIZES, STARTS = st.integers(1, 4), st.integers(-3, 3)
BOUNDS = st.sampled_from([(-np.inf, np.inf), (0, np.inf), (-np.inf, -5), (-0.1, 2.7), (3, 3)])
LEAVES = st.one_of(
    st.builds(spaces.Discrete, SIZES, start=STARTS),
    st.builds(spaces.MultiBinary, st.tuples(SIZES, SIZES)),
    st.lists(st.tuples(SIZES, STARTS), min_size=1, max_size=3).map(
        lambda pairs: spaces.MultiDiscrete([n for n, _ in pairs], start=[s for _, s in pairs])
    ),
    st.lists(BOUNDS, min_size=1, max_size=3).map(lambda pairs: spaces.Box(*np.float32(pairs).T)),
)
SPACES = st.recursive(
    LEAVES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.text(max_size=3), parts, min_size=1, max_size=3).map(
            lambda by_key: spaces.Dict(list(by_key.items()))
        )
    ),
    max_leaves=5,
)


@given(SPACES, SPACES)
def test_the_rebuilt_spaces_convert_as_the_originals_do(observations, actions):
    original = SpaceAdapter(observations, actions)
    json.loads(original.spec.spaces, parse_constant=pytest.fail)
    rebuilt = space_metadata.rebuild(original.spec.spaces, "m.onnx")
    assert rebuilt[1] == actions
    copy = SpaceAdapter(*rebuilt)
    assert copy.spec == original.spec
    observations.seed(0)
    obs = observations.sample()
    np.testing.assert_equal(copy.record(0, obs, 0.0, {}), original.record(0, obs, 0.0, {}))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "from a newer Tiltyard"),
        ("[3]", "[99999, 99999]", "damaged"),
        ("float32", "object", "damaged"),
        ('"action"', '"other"', "damaged"),
        ("{", "", "damaged"),
    ],
)
def test_a_bad_description_is_refused(old, new, message):
    text = space_metadata.describe(spaces.Box(0, 1, (3,)), spaces.Discrete(2))
    with pytest.raises(TiltyardError, match=message):
        space_metadata.rebuild(text.replace(old, new), "m.onnx")
