"""Names from outside, as paths."""

import contextlib
import re
from pathlib import Path, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiltyard
from tiltyard import TiltyardError
from tiltyard.core import names

from support import small, snapshot
from support.client import walk

PIECES = ["..", ".", "/", "\\", "C:", "NUL", "con", "COM¹", " ", "run_logs", "é" * 150, "%", "a"]
NAMES = st.text() | st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
RESULTS = Path("results")


def assert_valid(part):
    assert not re.search(r'[<>:"/\\|?*\x00-\x1f]|[. ]$', part)
    assert not re.fullmatch("con|nul|com¹", part.partition(".")[0].strip().lower())
    assert 0 < len(part.encode()) <= 200


@given(NAMES, NAMES)
def test_each_behavior_has_a_valid_folder_of_its_own(name, other):
    folder = names.behavior_folder(RESULTS, name)
    assert folder.parent == RESULTS
    assert folder.name.lower() != "run_logs"
    assert_valid(folder.name)
    assert (folder == names.behavior_folder(RESULTS, other)) == (name == other)


@given(NAMES)
def test_a_run_id_is_refused_or_stays_inside(run_id):
    with contextlib.suppress(TiltyardError):
        first, *inside = names.run_folder(RESULTS, run_id).parts
        assert (first, len(inside)) == ("results", len(PureWindowsPath(run_id).parts))
        for part in inside:
            assert_valid(part)


@pytest.mark.parametrize("name", ["../../out", "/tmp/x:y", "NUL", "x" * 300])
def test_such_a_behavior_trains_and_resumes(editor, name):
    for steps in (12, 24):
        game = editor(lambda client: walk(client, key=name))
        result = tiltyard.train(small(steps), run_id="My Runs/1.0", resume=steps > 12)
        game.join()
    assert result.behaviors[name].steps == 28
    assert len(list(result.folder.glob("*/*[0-9].safetensors"))) == 2
    assert all(path.is_relative_to("results/My Runs/1.0") for path in snapshot("."))
