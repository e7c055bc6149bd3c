"""A save writes only the new rows of a replay buffer, and all of it comes back."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiltyard
from tiltyard.checkpoints import replay_file, replay_parts
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Steps
from tiltyard.learn.agent_tracker import NO_ROW, AgentTracker, Choices
from tiltyard.learn.buffers.replay import ReplayBuffer
from tiltyard.learn.buffers.table import Table

from support import STORED, small_auto

SPEC = BehaviorSpec((ObservationSpec((1,)),), ActionSpec(1))
FOLDER = Path("saves")
FILE = FOLDER / "last_replay_buffer.npz"
PART_ROWS = 10


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(replay_parts, "PART_BYTES", PART_ROWS * Table.row_bytes(SPEC, 0))


class Played:
    """Two agents whose observations count up."""

    def __init__(self, capacity):
        self.buffer, self.parts, self.count = ReplayBuffer(SPEC, capacity), [], 0
        self.tracker = AgentTracker(SPEC.actions)

    def play(self, steps):
        for _ in range(steps):
            self.count += 2
            tags = np.float32([[self.count], [self.count + 1]])
            decided = Steps.plain(SPEC, np.arange(2), (tags,), tags[:, 0], np.zeros(2, bool))
            self.tracker.add((0, "A"), None, (decided, Choices(tags, tags, tags[:, :0])))
            self.buffer.add(self.tracker.flush())

    def save(self):
        self.parts = replay_file.write(FILE, self.buffer.snapshot(), 0, self.parts)
        replay_file.remove_unused_parts([FILE])

    def resume(self, capacity):
        self.buffer, self.tracker = ReplayBuffer(SPEC, capacity), AgentTracker(SPEC.actions)
        self.parts = replay_file.read(FILE, self.buffer)


def contents(buffer):
    """Oldest first, with each link as the observation that it leads to."""
    table = buffer.filled
    linked = np.where(table.next == NO_ROW, np.nan, table.obs[0][table.next, 0])
    order = np.argsort(table.obs[0][:, 0])
    return [column[order] for column in table._replace(next=linked).columns]


EVENTS = st.tuples(st.integers(1, 40), st.sampled_from(["", "", "resume", "shrink", "forget"]))


@given(st.integers(8, 70), st.lists(EVENTS, min_size=1, max_size=6))
def test_it_comes_back_whole_after_any_history(capacity, events):
    shutil.rmtree(FOLDER, ignore_errors=True)
    run = Played(capacity)
    for steps, event in events:
        run.play(steps)
        if event == "forget":
            run.buffer.start_over(keep=5)
        run.save()
        loaded = ReplayBuffer(SPEC, capacity)
        replay_file.read(FILE, loaded)
        np.testing.assert_equal(contents(loaded), contents(run.buffer))
        assert len([*FOLDER.iterdir()]) <= 2 + capacity // PART_ROWS
        if event in ("resume", "shrink"):
            capacity = max(capacity - 15 * (event == "shrink"), 8)
            run.resume(capacity)


def test_a_save_leaves_the_old_rows_alone_also_after_a_resume():
    run = Played(1000)
    run.play(52)
    run.save()
    before = {path: path.stat().st_ino for path in FOLDER.glob("part-*")}
    run.resume(1000)
    run.play(5)
    run.save()
    after = {path: path.stat().st_ino for path in FOLDER.glob("part-*")}
    assert (len(before), len(after)) == (10, 11)
    assert before.items() < after.items()
    assert len(np.load(FILE)["reward"]) == 4


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"PK")])
def test_a_lost_part_costs_only_its_own_steps(harm, caplog):
    run = Played(1000)
    run.play(20)
    run.save()
    harm(run.parts[1].path(FOLDER))
    run.resume(1000)
    assert "has lost 10 of its steps" in caplog.text
    for _ in range(2):
        table = run.buffer.filled
        decisions = table.obs[0][table.next != NO_ROW, 0]
        assert decisions.tolist() == [*range(2, 10), *range(22, 40)]
        run.save()
        run.resume(1000)


def test_a_run_keeps_the_parts_of_its_two_saves_and_no_others(capsys):
    def parts_on_disk_and_in_use():
        files = Path("results/ppo/Line").glob("[lp][ar][se]*_replay_buffer.npz")
        used = {f"{row[2]:016x}" for file in files for row in np.load(file)["parts"].tolist()}
        return {path.name[5:21] for path in Path("results/ppo/Line").glob("part-*")}, used

    config = small_auto(400, {"buffer_size": 200}, checkpoint_interval=100)
    tiltyard.train(config, env="line", seed=1)
    on_disk, used = parts_on_disk_and_in_use()
    assert on_disk == used != set()
    tiltyard.train(resume=True, max_steps=500)
    assert "has its 200 rows back" in capsys.readouterr().out
    tiltyard.train(small_auto(50), env="line", force=True)
    now_on_disk, used = parts_on_disk_and_in_use()
    assert now_on_disk == used
    assert not now_on_disk & on_disk


def test_a_stored_buffer_with_parts_opens_whole():
    """Never rewrite this fixture. Its ring has turned, so the oldest part is only partly in use."""
    expected, loaded = Played(20), ReplayBuffer(SPEC, 20)
    expected.play(12)
    assert len(replay_file.read(STORED / "replay-3" / FILE.name, loaded)) == 2
    np.testing.assert_equal(contents(loaded), contents(expected.buffer))
