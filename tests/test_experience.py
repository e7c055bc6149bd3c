"""The table of linked rows against its plain twin: a Python list for each agent."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Steps
from tiltyard.learn.experience import Experience
from tiltyard.learn.ppo import advantages
from tiltyard.learn.roster import Roster

SPEC = BehaviorSpec((ObservationSpec((1,)),), ActionSpec(1))
GAMMA, LAMBDA = 0.9, 0.7


def reward_of(tag):
    return np.float32(tag % 7 - 3)


def value_of(tag):
    return np.float32(tag % 5)


class Real:
    """Each record is recognised by its tag, which is its observation and its action."""

    def __init__(self, horizon):
        self.roster, self.experience = Roster(SPEC.actions), Experience(SPEC, horizon)
        self.episodes = []

    def record(self, kind, game, agents, tags):
        column = np.float32(tags)[:, None]
        interrupted = np.full(len(tags), kind == "interrupt")
        steps = Steps.plain(SPEC, np.array(agents), (column,), reward_of(column[:, 0]), interrupted)
        if kind == "decide":
            self.roster.note_decisions((game, "A"), steps, column, -column)
        else:
            self.roster.note_terminals((game, "A"), steps)

    def settle(self):
        if self.roster.backlog:
            records = self.roster.settle()
            self.experience.add(records)
            played = records.ended & (records.age > 0)
            self.episodes += zip(records.score[played], records.age[played], strict=True)

    def reset(self, game):
        self.settle()
        self.experience.abandon(self.roster.clear(game))

    def take(self):
        self.settle()
        ready, rollout = self.experience.ready, self.experience.take()
        table, rows, _ = rollout
        tags = table.obs[0][:, 0]
        assert ready == len(rows)
        assert (table.action[rows, 0] == tags[rows]).all()
        assert (table.log_prob[rows, 0] == -tags[rows]).all()
        found = advantages(rollout, table.reward, value_of(tags), GAMMA, LAMBDA)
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
            if kind != "decide" or len(trajectory) > self.horizon:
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
        for store in (self.open, self.whole):
            for key in [key for key in store if key[0] == game]:
                del store[key]

    def take(self):
        finished, self.finished = self.finished, {}
        return finished


KINDS = ["decide"] * 6 + ["die", "interrupt", "settle", "settle", "take", "reset"]
EVENTS = st.tuples(
    st.sampled_from(KINDS),
    st.integers(0, 1),
    st.lists(st.integers(0, 3), min_size=1, max_size=4, unique=True),
)


@settings(max_examples=300)
@given(st.integers(1, 5), st.lists(EVENTS, min_size=15, max_size=60))
def test_agents_that_come_go_and_pause_give_the_advantages_of_plain_lists(horizon, events):
    real, plain, tag = Real(horizon), Plain(horizon), 0
    for kind, game, agents in [*events, ("take", 0, [])]:
        if kind == "settle":
            real.settle()
        elif kind == "take":
            assert real.take() == pytest.approx(plain.take(), abs=1e-4)
        elif kind == "reset":
            real.reset(game)
            plain.reset(game)
        else:
            tags = range(tag, tag := tag + len(agents))
            real.record(kind, game, agents, tags)
            plain.record(kind, game, agents, tags)
        assert real.roster.outcomes == plain.steps
    assert real.episodes == plain.episodes


def test_a_time_limit_keeps_future_value_but_death_does_not():
    real = Real(horizon=8)
    real.record("decide", 0, [0, 1], [0, 5])  # both are worth 0
    real.record("die", 0, [0], [4])  # reward 1, and worth 4 if it were alive
    real.record("interrupt", 0, [1], [39])  # the same
    assert real.take() == pytest.approx({0: 1, 5: 1 + GAMMA * 4})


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
