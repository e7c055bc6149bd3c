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
from tiltyard.learn.agent_tracker import NO_ROW, Choices, Roster
from tiltyard.learn.algorithms.ppo import advantages
from tiltyard.learn.buffers.replay import FADE, Replay
from tiltyard.learn.buffers.rollout import Rollouts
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
        self.roster = Roster(SPEC.actions)
        self.experience = Rollouts(Table.empty(SPEC, 8), horizon, length)
        self.episodes, self.sequences = [], []

    def record(self, kind, game, agents, tags):
        column = np.float32(tags)[:, None]
        interrupted = np.full(len(tags), kind == "interrupt")
        steps = Steps.plain(SPEC, np.array(agents), (column,), reward_of(column[:, 0]), interrupted)
        if kind == "decide":
            self.roster.note((game, "A"), None, (steps, Choices(column, -column, column[:, :0])))
        else:
            self.roster.note((game, "A"), steps, None)

    def settle(self):
        if self.roster.backlog:
            records = self.roster.settle()
            self.experience.add(records)
            played = records.ended & (records.age > 0)
            self.episodes += zip(records.score[played], records.age[played], strict=True)

    def reset(self, game):
        self.settle()
        self.experience.abandon(self.roster.clear(game))

    def drop(self, game, agents):
        self.settle()
        self.experience.discard(self.roster.drop((game, "A"), agents))

    def take(self, cut=False):
        self.settle()
        ready, unfinished = self.experience.ready, self.experience.unfinished_lengths().sum()
        rollout = self.experience.take(cut)
        table, rows, _ = rollout
        tags = table.obs[0][:, 0]
        sequences = self.experience.sequences(table, rows)
        self.sequences = [tags[each[each != NO_ROW]].tolist() for each in sequences.T]
        assert sorted(sequences[sequences != NO_ROW]) == rows.tolist()
        if not cut:
            assert ready == sequences.size
        if len(sequences) == 1:
            assert len(rows) == (ready + unfinished if cut else ready)
        assert (table.action[rows, 0] == tags[rows]).all()
        assert (table.log_prob[rows, 0] == -tags[rows]).all()
        found = advantages(
            rollout, table.reward[table.next], value_of(tags), table.died, GAMMA, LAMBDA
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
                self.finish(trajectory, died=kind == "die")
                self.open[game, agent] = [tag]
            if kind != "decide":
                if len(episode) > 1:
                    self.episodes.append((sum(map(reward_of, episode[1:])), len(episode) - 1))
                del self.open[game, agent], self.whole[game, agent]

    def finish(self, tags, died):
        values = [*map(value_of, tags[:-1]), 0 if died else value_of(tags[-1])]
        surprises = [
            reward_of(t) + GAMMA * values[i + 1] - values[i] for i, t in enumerate(tags[1:])
        ]
        for i, tag in enumerate(tags[:-1]):
            self.finished[tag] = sum(s * (GAMMA * LAMBDA) ** k for k, s in enumerate(surprises[i:]))

    def reset(self, game):
        for key, trajectory in self.open.items():
            if key[0] == game:
                self.finish(trajectory, died=False)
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
                self.finish(trajectory, died=False)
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
    real, plain, tag = Real(horizon, length), Plain(horizon), 0
    for kind, game, agents in [*events, ("take", 0, [])]:
        if kind == "settle":
            real.settle()
        elif kind in ("take", "cut"):
            cut = kind == "cut"
            assert real.take(cut) == pytest.approx(plain.take(cut), abs=1e-4)
        elif kind == "reset":
            real.reset(game)
            plain.reset(game)
        elif kind == "drop":
            real.drop(game, agents)
            plain.drop(game, agents)
        else:
            tags = range(tag, tag := tag + len(agents))
            real.record(kind, game, agents, tags)
            plain.record(kind, game, agents, tags)
        assert real.roster.outcomes == plain.steps
    assert real.episodes == plain.episodes


@settings(max_examples=150)
@given(st.integers(1, 20), st.integers(1, 4), st.lists(EVENTS, min_size=15, max_size=60))
def test_a_sampled_sequence_crosses_neither_an_episode_nor_the_seam(capacity, length, events):
    real, tag, rng = Real(1), 0, np.random.default_rng(0)
    real.experience = replay = Replay(SPEC, capacity)
    latest, successor, age = {}, {}, {}
    for kind, game, agents in events:
        if kind == "reset":
            real.reset(game)
            latest = {key: value for key, value in latest.items() if key[0] != game}
        elif kind not in ("settle", "take"):
            tags = range(tag, tag := tag + len(agents))
            real.record(kind, game, agents, tags)
            for agent, each in zip(agents, tags, strict=True):
                before = latest.pop((game, agent), None)
                successor[before], age[each] = each, age.get(before, -1) + 1
                latest |= {(game, agent): each} if kind == "decide" else {}
        real.settle()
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
    real, tag, rng = Real(1), 0, np.random.default_rng(0)
    real.experience = replay = Replay(SPEC, capacity)
    latest, successor = {}, {}
    for kind, game, agents in events:
        if kind == "reset":
            real.reset(game)
            latest = {key: value for key, value in latest.items() if key[0] != game}
        elif kind not in ("settle", "take"):
            tags = range(tag, tag := tag + len(agents))
            real.record(kind, game, agents, tags)
            for agent, each in zip(agents, tags, strict=True):
                successor[latest.pop((game, agent), None)] = each
                latest |= {(game, agent): each} if kind == "decide" else {}
        real.settle()
        if replay.size and (table := replay.strands(rng, 8, time, 1)):
            tags = table.obs[0][:, 0].astype(int)
            assert (table.next[:8] != NO_ROW).all()
            assert (table.next[-8:] == NO_ROW).all()
            for row, after in enumerate(table.next[:-8]):
                assert after in (NO_ROW, row + 8)
                assert (None if after == NO_ROW else tags[after]) == successor.get(tags[row])


def test_steps_from_before_a_change_give_way_and_then_go_also_across_a_save():
    real, crowd = Real(1), range(100)
    real.experience = Replay(SPEC, 50_000)

    def play(steps, tag):
        for _ in range(steps // 100):
            real.record("decide", 0, crowd, [tag] * 100)
            real.settle()
        return real.experience.strands(np.random.default_rng(0), 4000, 1, 1).obs[0].mean()

    assert play(20_000, tag=0) == 0
    real.experience.outdate()
    assert play(FADE // 2, tag=1) == pytest.approx(0.5, abs=0.05)
    replay_file.write(Path("replay.npz"), real.experience.freeze(), 0)
    real.reset(0)
    real.experience = Replay(SPEC, 50_000)
    replay_file.read(Path("replay.npz"), real.experience)
    assert play(FADE // 2, tag=1) == 1
    assert real.experience.size == FADE


def test_the_ring_draws_each_step_equally_often_and_comes_back_from_disk_whole():
    real = Real(1)
    real.experience = replay = Replay(SPEC, 12)
    for tag in range(17):
        real.record("die" if tag % 6 == 5 else "decide", 0, [0], [tag])
        real.settle()
    replay_file.write(Path("replay.npz"), replay.freeze(), 0)
    for capacity, steps in [(12, [6, 7, 8, 9, 10, 12, 13, 14, 15]), (5, [12, 13, 14, 15])]:
        loaded = Replay(SPEC, capacity)
        replay_file.read(Path("replay.npz"), loaded)
        table, rows = loaded.sample(np.random.default_rng(0), 4000, 2)
        tags, counts = np.unique(table.obs[0][rows[rows != NO_ROW]], return_counts=True)
        assert tags.tolist() == steps
        assert counts.std() < 0.05 * counts.mean()
    Path("replay.npz").write_bytes(Path("replay.npz").read_bytes()[:-30])
    with pytest.raises(TiltyardError, match=r"replay\.npz is damaged"):
        replay_file.read(Path("replay.npz"), Replay(SPEC, 12))


@given(st.integers(1, 20), st.integers(0, 40), st.lists(EVENTS, min_size=15, max_size=60))
def test_a_frozen_ring_stays_as_it_was_while_the_ring_turns_on(capacity, moment, events):
    real, tag, frozen = Real(1), 0, None
    real.experience = replay = Replay(SPEC, capacity)
    for number, (kind, game, agents) in enumerate(events):
        if number == moment % len(events):
            frozen, copy = replay.freeze(), replay.table.map(lambda c: c[: replay.size].copy())
        if kind == "take":
            real.drop(game, agents)
        elif kind not in ("settle", "reset"):
            real.record(kind, game, agents, range(tag, tag := tag + len(agents)))
            real.settle()
    for number, column in enumerate(copy.columns):
        np.testing.assert_array_equal(np.concatenate([column[:0], *frozen.pieces(number)]), column)


def test_an_image_takes_a_byte_a_value_once_for_each_step():
    spec = BehaviorSpec((ObservationSpec((3, 84, 84), as_bytes=True),), ActionSpec(1))
    assert sum(column.nbytes for column in Replay(spec, 100).table.columns) < 1.01 * 100 * 3 * 84**2


def test_a_time_limit_keeps_future_value_but_death_does_not():
    real = Real(horizon=8)
    real.record("decide", 0, [0, 1], [0, 5])  # both are worth 0
    real.record("die", 0, [0], [4])  # reward 1, and worth 4 if it were alive
    real.record("interrupt", 0, [1], [39])  # the same
    assert real.take() == pytest.approx({0: 1, 5: 1 + GAMMA * 4})


def test_after_a_cut_sequences_begin_where_they_would_have_without_it():
    real = Real(horizon=100, length=4)
    for tag in range(7):
        real.record("decide", 0, [0], [tag])
    real.take(cut=True)
    assert real.sequences == [[0, 1, 2, 3], [4, 5]]
    for tag in range(7, 11):
        real.record("die" if tag == 10 else "decide", 0, [0], [tag])
    real.take()
    assert real.sequences == [[6, 7], [8, 9]]


def test_the_table_grows_and_ever_new_ids_reuse_slots():
    real, taken = Real(horizon=8), 0
    for wave in range(40):
        agents = range(300 * wave, 300 * wave + 300)
        real.record("decide", 0, agents, agents)
        real.record("die", 0, agents, agents)
        real.settle()
        assert real.experience.table.slot.max() < 300
        if wave % 10 == 9:
            taken += len(real.take())
    assert taken == 12_000
    assert real.experience.size == 0
