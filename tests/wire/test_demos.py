"""Reading demonstrations, and fitting them to a behavior."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from score_games import record

import tiltyard
from tiltyard import TiltyardError
from tiltyard import demos as public
from tiltyard.cli.main import main
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Steps
from tiltyard.demos import Demo
from tiltyard.training import demos
from tiltyard.wire import demo_reader
from tiltyard.wire.demo import DemoWriter

from support import SHARED, needs_shared, small
from support.games import Quiz, many

SPEC = BehaviorSpec((ObservationSpec((1,)), ObservationSpec((3, 2, 4))), ActionSpec(1, (9,)))


def write(path, lengths, close=True):
    """Each observation is its record's number, and so is the action taken on it."""
    file = Path(path).open("wb")  # noqa: SIM115
    writer, number = DemoWriter(file, "Name", "A?team=0", SPEC), 0
    for length in lengths:
        for age in range(length + 1):
            obs = (np.float32([[number]]), np.arange(24, dtype=np.float32).reshape(1, 3, 2, 4))
            steps = Steps.plain(SPEC, np.zeros(1, int), obs, np.float32([age]), np.zeros(1, bool))
            before = (number - 1) * bool(age)
            writer.write(
                steps, age == length, Actions(np.float32([before]), np.array([before % 9]))
            )
            number += 1
    writer.close() if close else file.close()


def load(path, spec=SPEC, **options):
    settings = BehaviorSettings(behavioral_cloning={"demo_path": str(path)} | options)
    return demos.load("A", spec, settings)["behavioral_cloning"]


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.booleans(), st.integers(0, 20))
def test_each_action_meets_the_observation_that_caused_it(tmp_path_factory, lengths, closed, cut):
    path = tmp_path_factory.mktemp("demo") / "a.demo"
    write(path, [*lengths, 1], closed)
    if torn := cut and not closed:
        path.write_bytes(path.read_bytes()[:-cut])
    demo = load(path)
    numbers = demo.obs[0][~demo.last, 0]
    assert len(numbers) == sum(lengths) + (not torn)
    assert demo.action[~demo.last].tolist() == np.c_[numbers, numbers % 9].tolist()
    assert demo.terminated.sum() == len(lengths) + (not torn)
    assert demo.obs[1][0].ravel().tolist() == list(range(24))


def test_a_folders_files_do_not_run_into_each_other():
    Path("d").mkdir()
    write("d/a.demo", [2, 2], close=False)
    Path("d/a.demo").write_bytes(Path("d/a.demo").read_bytes()[:-1])
    write("d/b.DEMO", [1])
    Path("d/a.demo.meta").write_text("Unity puts one beside each asset")
    assert load("d").last.tolist() == [False, False, True, False, True, False, True]
    assert len(load("d\\b.DEMO").last) == 2


def test_an_old_packages_images_are_unscrambled_as_its_live_ones_are():
    write("a.demo", [1])
    image = load("a.demo", replace(SPEC, release=(3, 0, 0))).obs[1][0]
    np.testing.assert_array_equal(image, np.arange(24).reshape(2, 4, 3).transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a demonstration"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n" * 3, "not a demonstration"),
        (lambda data: data[:-200], "only 4 of its 6 records"),
        (lambda data: data[:2] + b"\x07" + data[3:], "version 7"),
        (
            lambda data: data.replace(np.float32(23).tobytes(), np.float32("nan").tobytes()),
            "not finite",
        ),
    ],
)
def test_a_bad_file_is_named(damage, message):
    write("a.demo", [2, 2])
    Path("a.demo").write_bytes(damage(Path("a.demo").read_bytes()))
    with pytest.raises(TiltyardError, match=rf"a\.demo .*{message}"):
        load("a.demo")


@pytest.mark.parametrize(
    "agent", [{"branches": 2}, {"continuous": 1}, {"branches": 1, "entities": 2}]
)
def test_a_demo_that_does_not_fit_shows_both_specs(agent):
    path = record(many(Quiz, **agent), "demos", 20)
    with pytest.raises(TiltyardError) as caught:
        tiltyard.train(small(behavioral_cloning={"demo_path": str(path)}), env="line-discrete")
    first, theirs, ours = str(caught.value).splitlines()
    assert "does not fit 'Line'" in first
    assert theirs.startswith("  The demonstration has observations [[")
    assert (
        ours
        == "  The behavior has observations [[1]], 0 continuous actions, discrete branches [2]."
    )
    assert not Path("results").exists()


@needs_shared
@pytest.mark.parametrize(
    ("name", "records", "shapes", "actions", "order"),
    [
        ("Expert3DBall", 549, [(8,)], (2, ()), "aligned"),
        ("ExpertBasic", 73, [(20,)], (0, (3,)), "aligned"),
        ("ant_grid_masks", 82, [(21,), (110,), (4, 21, 21)], (0, (7, 4)), "recorder"),
        ("old_ExpertGrid", 326, [(0,)], (0, (5,)), "aligned"),
        ("old_platformer", 656, [(114,)], (0, (3, 3, 2)), "recorder"),
        ("push_button", 4914, [(4,)], (0, (3, 3, 2)), "recorder"),
        ("spot_continuous", 4000, [(48,)], (12, ()), "recorder"),
        ("vehicle_unfinished_header", 1167, [(5,)], (1, ()), "recorder"),
        ("visual_discrete_hwc", 38, [(3, 84, 84), (0,)], (0, (3, 3, 3, 2)), "aligned"),
        ("visual_hybrid_chw", 25, [(3, 84, 84), (1,)], (3, (2,)), "recorder"),
    ],
)
def test_other_peoples_files(name, records, shapes, actions, order):
    file = demo_reader.read(SHARED / f"corpus/demos/{name}.demo")
    found = (len(file.demonstration(file.spec).last), [s.shape for s in file.spec.observations])
    assert (*found, file.spec.actions, file.order) == (
        records,
        shapes,
        ActionSpec(*actions),
        order,
    )


@needs_shared
def test_an_aligned_file_is_recognised_and_the_override_counts():
    def correlation(**options):
        path = SHARED / "corpus/demos/Expert3DBall.demo"
        demo = load(path, demo_reader.read(path).spec, **options)
        rows = np.flatnonzero(~demo.last[:-1] & ~demo.last[1:])
        return np.corrcoef(demo.action[rows, 0], np.diff(demo.obs[0][:, 0])[rows])[0, 1]

    assert correlation() > 0.99
    assert abs(correlation(demo_order="recorder")) < 0.3


def test_a_step_with_an_impossible_action_is_left_out(caplog):
    write("a.demo", [4])
    file = demo_reader.read(Path("a.demo"))
    demo = file.demonstration(replace(file.spec, actions=ActionSpec(1, (3,))))
    assert demo.last.tolist() == [False, False, False, True, True]
    assert "leaving out 1 steps" in caplog.text


@given(
    st.data(),
    st.integers(1, 6),
    st.integers(0, 2),
    st.lists(st.integers(1, 3), max_size=2),
    st.sampled_from([".demo", ".npz"]),
)
def test_arrays_come_back_as_they_were_written(
    tmp_path_factory, data, n, continuous, branches, suffix
):
    def column(kind, *shape):
        elements = st.floats(-9, 9, width=32) if kind == np.float32 else None
        return data.draw(arrays(kind, (n, *shape), elements=elements))

    acts = ~np.append((done := column(bool))[:-1], True)[:, None]
    demo = Demo(
        observations=[column(np.float32, 2), column(np.uint8, 4, 2, 3), column(np.float32, 2, 2)],
        continuous=column(np.float32, continuous) * acts,
        discrete=column(np.uint8, len(branches)) % np.array(branches, int) * acts,
        branches=branches,
        rewards=column(np.float32),
        done=done,
        interrupted=column(bool) & done,
        allowed=column(bool, sum(branches)),
    )
    path = tmp_path_factory.mktemp("demo") / f"a{suffix}"
    public.write(path, demo)
    np.testing.assert_equal(vars(public.read(path)), vars(demo))


def test_arrays_that_do_not_fit_each_other_are_named():
    with pytest.raises(TiltyardError, match=r"`discrete` has the shape \(3,\).*needs \(3, 1\)"):
        Demo(observations=[np.zeros((3, 2))], discrete=[0, 1, 0], branches=[2])
    with pytest.raises(TiltyardError, match="an array for each sensor"):
        Demo(observations=np.zeros((3, 2)), continuous=np.zeros((3, 1)))


def test_the_command_merges_trims_converts_and_shows(capsys):
    write("a.demo", [1, 3], close=False)
    Path("a.demo").write_bytes(Path("a.demo").read_bytes()[:-1])
    write("b.demo", [4, 2, 5])
    for line in [
        "merge a.demo b.demo -o all.demo",
        "trim all.demo --episodes 1-3,5- --min-return 2 -o best.demo",
        "convert best.demo -o best.npz",
    ]:
        assert main(["demo", *line.split()]) == 0
    assert main(["demo", "convert", "b.demo", "-o", "a.demo"]) == 1
    capsys.readouterr()
    assert main(["demo", "show", "best.npz"]) == 0
    assert [line.split() for line in capsys.readouterr().out.splitlines()[2:]] == [
        ["1", "2", "3.000", "interrupted"],
        ["2", "4", "10.000", "done"],
        ["3", "5", "15.000", "done"],
    ]


@needs_shared
@pytest.mark.parametrize(
    "name", ["Expert3DBall", "ant_grid_masks", "old_platformer", "visual_discrete_hwc"]
)
def test_a_real_file_keeps_its_arrays_when_rewritten(name):
    demo = public.read(SHARED / f"corpus/demos/{name}.demo")
    public.write("again.demo", demo)
    np.testing.assert_equal(vars(public.read("again.demo")), vars(demo))


@pytest.mark.parametrize("lengths", [[], [0]])
@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("size", [0, 33, None])
def test_a_recording_without_a_step_is_left_out_among_good_ones(caplog, lengths, closed, size):
    Path("d/folder.demo").mkdir(parents=True)
    write("d/empty.demo", lengths, closed)
    Path("d/empty.demo").write_bytes(Path("d/empty.demo").read_bytes()[:size])
    Path("d/._good.demo").write_bytes(b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X")
    with pytest.raises(TiltyardError, match=r"empty\.demo|no whole step"):
        load("d")
    write("d/good.demo", [2])
    assert load("d").last.tolist() == [False, False, True]
    assert "empty.demo, in which no step was recorded" in caplog.text
    assert main(["demo", "merge", "d/empty.demo", "d/good.demo", "-o", "all.demo"]) == 0
    assert len(public.read("all.demo").done) == 3


@pytest.mark.parametrize("damage", [lambda data: data[:60], lambda data: b"some text" * 9])
def test_a_damaged_file_among_good_ones_is_still_named(damage):
    Path("d").mkdir()
    write("d/good.demo", [2])
    Path("d/bad.demo").write_bytes(damage(Path("d/good.demo").read_bytes()))
    with pytest.raises(TiltyardError, match=r"bad\.demo is damaged"):
        load("d")


@given(st.text(st.characters(min_codepoint=0x400, codec="utf-8"), min_size=15, max_size=16))
def test_a_file_whose_name_once_ran_past_the_header_is_read(tmp_path_factory, name):
    path = tmp_path_factory.mktemp("demo") / "a.demo"
    write(path, [2, 2])
    data, letters = path.read_bytes(), name.encode()
    first_header = bytes([len(letters) + 4, 8, 1, 18, len(letters)]) + letters
    path.write_bytes(data[:33] + first_header[33:] + data[33:])
    assert load(path).obs[0].ravel().tolist() == list(range(6))
