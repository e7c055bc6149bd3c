"""The table of linked rows against its plain twin: a Python list for each agent."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiltyard import TiltyardError
from tiltyard.checkpoints import replay_file
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Steps
from tiltyard.learn.agent_tracker import NO_ROW, AgentTracker, Choices
from tiltyard.learn.algorithms.ppo import advantages
from tiltyard.learn.buffers.replay import FADE, ReplayBuffer
from tiltyard.learn.buffers.rollout import RolloutBuffer
from tiltyard.learn.buffers.table import Table

SPEC = BehaviorSpec((ObservationSpec((1,)),), ActionSpec(1))
GAMMA, LAMBDA = 0.9, 0.7


def reward_of(tag):
    return np.float32(tag % 7 - 3)


def value_of(tag):
    return np.float32(tag % 5)


class Real:
    """Each record is recognised by its tag, which is its observation and its action."""

    def __init__(self, horizon, length=1):
        self.tracker = AgentTracker(SPEC.actions)
        self.buffer = RolloutBuffer(Table.empty(SPEC, 8), horizon, length)
        self.episodes, self.sequences = [], []

    def record(self, kind, game, agents, tags):
        column = np.float32(tags)[:, None]
        interrupted = np.full(len(tags), kind == "interrupt")
        steps = Steps.plain(SPEC, np.array(agents), (column,), reward_of(column[:, 0]), interrupted)
        if kind == "decide":
            self.tracker.add((game, "A"), None, (steps, Choices(column, -column, column[:, :0])))
        else:
            self.tracker.add((game, "A"), steps, None)

    def flush(self):
        if self.tracker.backlog:
            records = self.tracker.flush()
            self.buffer.add(records)
            played = records.ended & (records.age > 0)
            self.episodes += zip(records.score[played], records.age[played], strict=True)

    def reset(self, game):
        self.flush()
        self.buffer.abandon(self.tracker.clear(game))

    def drop(self, game, agents):
        self.flush()
        self.buffer.discard(self.tracker.drop((game, "A"), agents))

    def take(self, cut=False):
        self.flush()
        ready, unfinished = self.buffer.ready, self.buffer.unfinished_lengths().sum()
        rollout = self.buffer.pop_rollout(cut)
        table, rows, _ = rollout
        tags = table.obs[0][:, 0]
        sequences = self.buffer.sequences(table, rows)
        self.sequences = [tags[each[each != NO_ROW]].tolist() for each in sequences.T]
        assert sorted(sequences[sequences != NO_ROW]) == rows.tolist()
        if not cut:
            assert ready == sequences.size
        if len(sequences) == 1:
            assert len(rows) == (ready + unfinished if cut else ready)
        assert (table.action[rows, 0] == tags[rows]).all()
        assert (table.log_prob[rows, 0] == -tags[rows]).all()
        found = advantages(
            rollout, table.reward[table.next], value_of(tags), table.terminated, GAMMA, LAMBDA
        )[rows]
        return dict(zip(tags[rows].tolist(), found.tolist(), strict=True))


class Plain:
    def __init__(self, horizon):
        self.horizon, self.steps = horizon, 0
        self.open, self.whole, self.finished, self.episodes = {}, {}, {}, []

    def record(self, kind, game, agents, tags):
        for agent, tag in zip(agents, tags, strict=True):
            trajectory = self.open.setdefault((game, agent), [])
            episode = self.whole.setdefault((game, agent), [])
            self.steps += bool(trajectory)
            trajectory.append(tag)
            episode.append(tag)
            if kind != "decide" or (len(episode) - 1) % self.horizon == 0:
                self.finish(trajectory, terminated=kind == "die")
                self.open[game, agent] = [tag]
            if kind != "decide":
                if len(episode) > 1:
                    self.episodes.append((sum(map(reward_of, episode)), len(episode) - 1))
                del self.open[game, agent], self.whole[game, agent]

    def finish(self, tags, terminated):
        values = [*map(value_of, tags[:-1]), 0 if terminated else value_of(tags[-1])]
        surprises = [
            reward_of(t) + GAMMA * values[i + 1] - values[i] for i, t in enumerate(tags[1:])
        ]
        for i, tag in enumerate(tags[:-1]):
            self.finished[tag] = sum(s * (GAMMA * LAMBDA) ** k for k, s in enumerate(surprises[i:]))

    def reset(self, game):
        for key, trajectory in self.open.items():
            if key[0] == game:
                self.finish(trajectory, terminated=False)
        for store in (self.open, self.whole):
            for key in [key for key in store if key[0] == game]:
                del store[key]

    def drop(self, game, agents):
        for agent in agents:
            self.open.pop((game, agent), None)
            for tag in self.whole.pop((game, agent), ()):
                self.finished.pop(tag, None)

    def take(self, cut=False):
        if cut:
            for key, trajectory in self.open.items():
                self.finish(trajectory, terminated=False)
                self.open[key] = trajectory[-1:]
        finished, self.finished = self.finished, {}
        return finished


KINDS = ["decide"] * 6 + ["die", "interrupt", "settle", "settle", "take", "reset"]
WHO = st.integers(0, 1), st.lists(st.integers(0, 3), min_size=1, max_size=4, unique=True)
EVENTS = st.tuples(st.sampled_from(KINDS), *WHO)
WITH_FAULTS = st.tuples(st.sampled_from([*KINDS, "drop", "cut"]), *WHO)


@settings(max_examples=300)
@given(st.integers(1, 8), st.integers(1, 3), st.lists(WITH_FAULTS, min_size=15, max_size=60))
def test_agents_that_come_go_and_pause_give_the_advantages_of_plain_lists(horizon, length, events):
    actual, plain, tag = Real(horizon, length), Plain(horizon), 0
    for kind, game, agents in [*events, ("take", 0, [])]:
        if kind == "settle":
            actual.flush()
        elif kind in ("take", "cut"):
            cut = kind == "cut"
            assert actual.take(cut) == pytest.approx(plain.take(cut), abs=1e-4)
        elif kind == "reset":
            actual.reset(game)
            plain.reset(game)
        elif kind == "drop":
            actual.drop(game, agents)
            plain.drop(game, agents)
        else:
            tags = range(tag, tag := tag + len(agents))
            actual.record(kind, game, agents, tags)
            plain.record(kind, game, agents, tags)
        assert actual.tracker.steps == plain.steps
    assert actual.episodes == plain.episodes


@settings(max_examples=150)
@given(st.integers(1, 20), st.integers(1, 4), st.lists(EVENTS, min_size=15, max_size=60))
def test_a_sampled_sequence_crosses_neither_an_episode_nor_the_seam(capacity, length, events):
    actual, tag, rng = Real(1), 0, np.random.default_rng(0)
    actual.buffer = replay = ReplayBuffer(SPEC, capacity)
    latest, successor, age = {}, {}, {}
    for kind, game, agents in events:
        if kind == "reset":
            actual.reset(game)
            latest = {key: value for key, value in latest.items() if key[0] != game}
        elif kind not in ("settle", "take"):
            tags = range(tag, tag := tag + len(agents))
            actual.record(kind, game, agents, tags)
            for agent, each in zip(agents, tags, strict=True):
                before = latest.pop((game, agent), None)
                successor[before], age[each] = each, age.get(before, -1) + 1
                latest |= {(game, agent): each} if kind == "decide" else {}
        actual.flush()
        if not (replay.size and (sampled := replay.sample(rng, 8, length))):
            continue
        table, sequences = sampled
        tags = table.obs[0][:, 0].astype(int)
        for rows in sequences.T:
            expected = [tags[rows[0]]]
            while len(expected) <= length and expected[-1] in successor:
                expected.append(successor[expected[-1]])
            rows = rows[rows != NO_ROW]
            assert age[expected[0]] % length == 0
            assert tags[rows].tolist() == expected[:-1]
            assert tags[table.next[rows]].tolist() == expected[1:]
            assert expected[0] >= tag - len(replay.table.next)


@settings(max_examples=150)
@given(st.integers(1, 20), st.integers(2, 5), st.lists(EVENTS, min_size=15, max_size=60))
def test_a_strand_follows_one_agent_as_far_as_it_went(capacity, time, events):
    actual, tag, rng = Real(1), 0, np.random.default_rng(0)
    actual.buffer = replay = ReplayBuffer(SPEC, capacity)
    latest, successor = {}, {}
    for kind, game, agents in events:
        if kind == "reset":
            actual.reset(game)
            latest = {key: value for key, value in latest.items() if key[0] != game}
        elif kind not in ("settle", "take"):
            tags = range(tag, tag := tag + len(agents))
            actual.record(kind, game, agents, tags)
            for agent, each in zip(agents, tags, strict=True):
                successor[latest.pop((game, agent), None)] = each
                latest |= {(game, agent): each} if kind == "decide" else {}
        actual.flush()
        if replay.size and (table := replay.sample_n_step(rng, 8, time, 1)):
            tags = table.obs[0][:, 0].astype(int)
            assert (table.next[:8] != NO_ROW).all()
            assert (table.next[-8:] == NO_ROW).all()
            for row, after in enumerate(table.next[:-8]):
                assert after in (NO_ROW, row + 8)
                assert (None if after == NO_ROW else tags[after]) == successor.get(tags[row])


def test_steps_from_before_a_change_give_way_and_then_go_also_across_a_save():
    actual, crowd = Real(1), range(100)
    actual.buffer = ReplayBuffer(SPEC, 50_000)

    def play(steps, tag):
        for _ in range(steps // 100):
            actual.record("decide", 0, crowd, [tag] * 100)
            actual.flush()
        return actual.buffer.sample_n_step(np.random.default_rng(0), 4000, 1, 1).obs[0].mean()

    assert play(20_000, tag=0) == 0
    actual.buffer.fade_out()
    assert play(FADE // 2, tag=1) == pytest.approx(0.5, abs=0.05)
    replay_file.write(Path("replay.npz"), actual.buffer.snapshot(), 0)
    actual.reset(0)
    actual.buffer = ReplayBuffer(SPEC, 50_000)
    replay_file.read(Path("replay.npz"), actual.buffer)
    assert play(FADE // 2, tag=1) == 1
    assert actual.buffer.size == FADE


def test_the_ring_draws_each_step_equally_often_and_comes_back_from_disk_whole():
    actual = Real(1)
    actual.buffer = replay = ReplayBuffer(SPEC, 12)
    for tag in range(17):
        actual.record("die" if tag % 6 == 5 else "decide", 0, [0], [tag])
        actual.flush()
    assert replay.table.obs[0][replay.newest(7), 0].tolist() == [*range(16, 9, -1)]
    assert sorted(replay.newest(99)) == [*range(12)]
    replay_file.write(Path("replay.npz"), replay.snapshot(), 0)
    for capacity, steps in [(12, [6, 7, 8, 9, 10, 12, 13, 14, 15]), (5, [12, 13, 14, 15])]:
        loaded = ReplayBuffer(SPEC, capacity)
        replay_file.read(Path("replay.npz"), loaded)
        table, rows = loaded.sample(np.random.default_rng(0), 4000, 2)
        tags, counts = np.unique(table.obs[0][rows[rows != NO_ROW]], return_counts=True)
        assert tags.tolist() == steps
        assert counts.std() < 0.05 * counts.mean()
    Path("replay.npz").write_bytes(Path("replay.npz").read_bytes()[:-30])
    with pytest.raises(TiltyardError, match=r"replay\.npz is damaged"):
        replay_file.read(Path("replay.npz"), ReplayBuffer(SPEC, 12))


@given(st.integers(1, 20), st.integers(0, 40), st.lists(EVENTS, min_size=15, max_size=60))
def test_a_frozen_ring_stays_as_it_was_while_the_ring_turns_on(capacity, moment, events):
    actual, tag, frozen = Real(1), 0, None
    actual.buffer = replay = ReplayBuffer(SPEC, capacity)
    for number, (kind, game, agents) in enumerate(events):
        if number == moment % len(events):
            frozen, copy = replay.snapshot(), replay.table.map(lambda c: c[: replay.size].copy())
        if kind == "take":
            actual.drop(game, agents)
        elif kind not in ("settle", "reset"):
            actual.record(kind, game, agents, range(tag, tag := tag + len(agents)))
            actual.flush()
    for number, column in enumerate(copy.columns):
        np.testing.assert_array_equal(frozen.take(number, np.arange(len(column))), column)


def test_an_image_takes_a_byte_a_value_once_for_each_step():
    spec = BehaviorSpec((ObservationSpec((3, 84, 84), as_bytes=True),), ActionSpec(1))
    assert (
        sum(column.nbytes for column in ReplayBuffer(spec, 100).table.columns)
        < 1.01 * 100 * 3 * 84**2
    )


def test_a_time_limit_keeps_future_value_but_death_does_not():
    actual = Real(horizon=8)
    actual.record("decide", 0, [0, 1], [0, 5])  # both are worth 0
    actual.record("die", 0, [0], [4])  # reward 1, and worth 4 if it were alive
    actual.record("interrupt", 0, [1], [39])  # the same
    assert actual.take() == pytest.approx({0: 1, 5: 1 + GAMMA * 4})


def test_after_a_cut_sequences_begin_where_they_would_have_without_it():
    actual = Real(horizon=100, length=4)
    for tag in range(7):
        actual.record("decide", 0, [0], [tag])
    actual.take(cut=True)
    assert actual.sequences == [[0, 1, 2, 3], [4, 5]]
    for tag in range(7, 11):
        actual.record("die" if tag == 10 else "decide", 0, [0], [tag])
    actual.take()
    assert actual.sequences == [[6, 7], [8, 9]]


def test_the_table_grows_and_ever_new_ids_reuse_slots():
    actual, taken = Real(horizon=8), 0
    for wave in range(40):
        agents = range(300 * wave, 300 * wave + 300)
        actual.record("decide", 0, agents, agents)
        actual.record("die", 0, agents, agents)
        actual.flush()
        assert actual.buffer.table.slot.max() < 300
        if wave % 10 == 9:
            taken += len(actual.take())
    assert taken == 12_000
    assert actual.buffer.size == 0
