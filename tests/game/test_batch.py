"""`AgentBatch` against its plain twin: as many `Agent`s."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiltyard import TiltyardError
from tiltyard.core.steps import Actions, Steps
from tiltyard.game import Academy, Agent, AgentBatch, Behavior, DecisionRequester

from support.agents import KEY, Driver, assert_same_reports

COUNT = 5


class One(Agent):
    def on_episode_begin(self):
        self.x = self.id / 8

    def collect_observations(self, sensor):
        sensor.add(self.x, self.step_count)

    def mask_actions(self, mask):
        mask.forbid(1, int(self.x > 0))

    def on_action_received(self, actions):
        self.x += actions.continuous[0]
        self.add_reward(self.x)
        if actions.discrete[0]:
            self.set_reward(1)
        if abs(self.x) > 1:
            self.end_episode()

    def heuristic(self, actions):
        actions.continuous[0] = 0.3


class Many(AgentBatch):
    def initialize(self):
        self.x = np.zeros(self.count)

    def on_episode_begin(self, rows):
        self.x[rows] = rows / 8

    def collect_observations(self):
        return np.c_[self.x, self.step_count]

    def mask_actions(self, action_mask):
        action_mask[np.arange(self.count), 2 + (self.x > 0)] = False

    def on_action_received(self, actions):
        self.x += actions.continuous[:, 0]
        self.add_reward(self.x)
        if actions.discrete[0, 0]:
            self.set_reward(1)
        self.end_episode(abs(self.x) > 1)

    def heuristic(self, actions):
        actions.continuous[:] = 0.3


def behavior(stacks=1):
    return Behavior("A", observations=2, stacks=stacks, continuous=1, branches=[2, 3])


def by_id(report):
    """Agents end in the order in which they act, but a batch has its deaths first."""
    for key, steps in report.terminals.items():
        order = np.argsort(steps.agent)
        columns = (column[order] for column in steps[2:])
        report.terminals[key] = Steps(steps.agent[order], (steps.obs[0][order],), *columns)
    return report


@given(st.integers(1, 3), st.integers(1, 3), st.integers(0, 6), st.integers(0, 99))
def test_a_trainer_cannot_tell_them_apart(stacks, period, max_step, seed):
    options, rng = (
        {"requester": DecisionRequester(period), "max_step": max_step},
        np.random.default_rng(seed),
    )
    with contextlib.ExitStack() as stack:
        plain, batch = (
            stack.enter_context(Driver(make))
            for make in (
                lambda a: [a.add(One(behavior(stacks), **options)) for _ in range(COUNT)],
                lambda a: a.add(Many(behavior(stacks), COUNT, **options)),
            )
        )
        for step in range(30):
            discrete = np.zeros((COUNT, 2), np.int32)
            # The batch sets the reward of all or none, which a repeated action would not do.
            discrete[:, 0] = period == 1 and step % 4 == 0
            actions = {
                KEY: Actions(rng.uniform(-0.6, 0.6, (COUNT, 1)).astype(np.float32), discrete)
            }
            reports = [
                d.game.reset() if step == 20 else d.game.step(actions) for d in (plain, batch)
            ]
            assert_same_reports(*map(by_id, reports))
        for name in ("step_count", "completed_episodes", "cumulative_reward"):
            assert getattr(batch.made, name) == pytest.approx(
                [getattr(a, name) for a in plain.made]
            )


def test_heuristics_agree_too():
    academy = Academy()
    plain = [academy.add(One(behavior())) for _ in range(COUNT)]
    batch = academy.add(Many(behavior(), COUNT))
    academy.run(steps=11)
    assert batch.last_return == pytest.approx([agent.last_return for agent in plain])
    assert batch.x == pytest.approx([agent.x for agent in plain])


def test_batches_and_agents_of_one_behavior_each_get_their_own_actions(drive):
    driver = drive(
        lambda a: [
            a.add(each) for each in (Many(behavior(), 2), One(behavior()), Many(behavior(), 1))
        ]
    )
    ids = driver.report.decisions[KEY].agent
    driver.game.step({KEY: Actions(-ids[:, None] / np.float32(16), np.zeros((4, 2), np.int32))})
    first, single, last = driver.made
    assert [*first.x, single.x, *last.x] == [0, 1 / 16, 2 / 16, -3 / 16]
    first.disable()
    assert driver.game.step({}).terminals[KEY].agent.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (
            {"collect_observations": lambda self: np.zeros((3, 5))},
            "given 5 observations, but its size is 2",
        ),
        ({"collect_observations": lambda self: np.zeros(2)}, r"Return \(3, 2\)"),
        (
            {"collect_observations": lambda self: [[0, 0], [0, 0], [np.nan, 0]]},
            r"nan at index \[2, 0\]",
        ),
        (
            {"mask_actions": lambda self, action_mask: action_mask[1].fill(False)},
            "Row 1 of .* branch 0",
        ),
        ({"on_action_received": lambda self, _: self.add_reward([1, 2])}, "Give one number, or 3"),
        ({"on_action_received": lambda self, _: self.add_reward([0, np.inf, 0])}, "inf in row 1"),
        ({"on_action_received": lambda self, _: self.end_episode([3])}, "has 3 agents"),
    ],
)
def test_a_mistake_names_the_batch_and_the_row(methods, message):
    academy = Academy()
    academy.add(type("Flock", (Many,), methods)(behavior(), 3))
    with pytest.raises(TiltyardError, match=message) as raised:
        academy.step()
    assert "Flock 0 (behavior 'A')" in str(raised.value)
