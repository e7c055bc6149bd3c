"""An agent's episodes, as its trainer sees them."""

from dataclasses import replace

import numpy as np
import pytest

from tiltyard import TiltyardError
from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Actions
from tiltyard.game import (
    Academy,
    Actuator,
    Agent,
    AgentGroup,
    Behavior,
    BufferSensor,
    DecisionRequester,
    VectorSensor,
)

from support.agents import KEY, Diarist, rows


@pytest.fixture
def one(drive):
    def start(**options):
        driver = drive(lambda academy: academy.add(Diarist(**options)))
        return driver, driver.made

    return start


def test_rewards_add_up_between_records_and_set_replaces_only_those(one):
    driver, agent = one()
    agent.add_reward(1)
    agent.add_reward(2)
    assert rows(driver.step(), "decisions") == [(0, 0, 3, False)]
    agent.add_reward(10)
    agent.set_reward(0.5)
    assert agent.cumulative_reward == 3.5
    assert rows(driver.step(), "decisions") == [(0, 0, 0.5, False)]


@pytest.mark.parametrize(
    ("how", "interrupted"), [("end_episode", False), ("interrupt_episode", True)]
)
def test_an_end_is_observed_before_the_next_episode_begins(one, how, interrupted):
    driver, agent = one()
    driver.step(7)
    agent.add_reward(1)
    getattr(agent, how)()
    agent.add_reward(0.25)  # belongs to the new episode
    assert (agent.value, agent.step_count, agent.completed_episodes, agent.last_return) == (
        0,
        0,
        1,
        1,
    )
    report = driver.step(9)  # this action was for the old episode, and is not taken
    assert rows(report, "terminals") == [(0, 7, 1, interrupted)]
    assert rows(report, "decisions") == [(0, 0, 0.25, False)]


def test_max_step_counts_steps_of_the_academy_and_the_rhythm_goes_on(one):
    driver, agent = one(requester=DecisionRequester(3, offset=1), max_step=5)
    assert driver.academy.step_count == 2
    assert rows(driver.step(1), "decisions") == [(0, 3, 0, False)]
    report = driver.step(1)
    assert (rows(report, "terminals"), report.decisions) == ([(0, 4, 0, True)], {})
    assert rows(driver.step(), "decisions") == [(0, 0, 0, False)]  # zeros until it decides again
    assert (driver.academy.step_count, agent.step_count) == (8, 3)


def test_without_repeats_an_action_is_taken_once(one):
    driver, _ = one(requester=DecisionRequester(4, repeat_actions=False))
    assert rows(driver.step(1), "decisions") == [(0, 1, 0, False)]


def test_decisions_and_actions_on_demand():
    academy = Academy()
    agent = academy.add(Diarist(requester=None))
    values = []
    for request in (agent.request_decision, None, agent.request_action, None):
        if request:
            request()
        academy.step()
        values.append(agent.value)
    assert values == [1, 1, 2, 2]
    assert agent.diary.count("decide 0") == 1
    assert agent.last_actions.continuous.tolist() == [1]


def test_an_episode_without_a_decision_is_invisible_and_leaves_no_reward(one):
    driver, agent = one()
    agent.end_episode()
    agent.add_reward(5)
    agent.end_episode()
    report = driver.step()
    assert (rows(report, "terminals"), rows(report, "decisions")) == ([(0, 0, 0, False)],) * 2


def test_disabling_ends_the_episode_and_enabling_gives_a_new_id(one):
    driver, agent = one()
    agent.add_reward(2)
    agent.disable()
    agent.disable()
    assert (agent.completed_episodes, agent.diary[-1]) == (0, "observe 0")
    agent.enable()
    report = driver.step(1)
    assert rows(report, "terminals") == [(0, 0, 2, False)]
    assert rows(report, "decisions") == [(1, 0, 0, False)]


def test_changing_behavior_ends_the_episode_only_for_the_old_policy(one):
    driver, agent = one()
    driver.step(3)
    agent.set_behavior(agent.behavior)
    assert not driver.step().terminals
    agent.set_behavior(replace(agent.behavior, name="B", team=2))
    report = driver.step()
    assert rows(report, "terminals") == [(0, 3, 0, False)]
    assert rows(report, "decisions", "B?team=2") == [(0, 3, 0, False)]


def test_the_trainer_hears_of_a_behavior_only_with_its_first_record(drive):
    def make(academy):
        academy.add(Diarist(behavior=Behavior("Asleep", observations=1), requester=None))
        academy.add(Diarist())

    assert list(drive(make).report.specs) == [KEY]


def test_heuristic_only_agents_play_beside_trained_ones(drive):
    scripted = Behavior("A", observations=1, continuous=1, policy="heuristic")
    driver = drive(lambda a: [a.add(Diarist(behavior=b)) for b in (scripted, None)])
    assert rows(driver.step(5), "decisions") == [(1, 5, 0, False)]
    assert driver.made[0].value == 1


def test_a_group_shares_rewards_and_all_see_the_end_before_any_begins(drive):
    diary = []
    driver = drive(lambda academy: [academy.add(Diarist(diary)) for _ in range(4)])
    a, b, c, loner = driver.made
    group = AgentGroup([a, b, c, a])
    group.add_reward(1)
    c.disable()
    group.add_reward(2)
    assert (group.agents, c.group, a.cumulative_reward) == ((a, b), None, 0)
    diary.clear()
    group.interrupt_episode()
    assert diary == ["observe 0", "observe 1", "begin 0", "begin 1"]
    group.add_reward(9)
    group.set_reward(4)
    report = driver.step()
    ended, asking = report.terminals[KEY], report.decisions[KEY]
    assert (ended.agent.tolist(), ended.interrupted.tolist()) == ([2, 0, 1], [False, True, True])
    assert (ended.group.tolist(), ended.group_reward.tolist()) == ([1, 1, 1], [1, 3, 3])
    assert (asking.group.tolist(), asking.group_reward.tolist()) == ([1, 1, 0], [4, 4, 0])
    with pytest.raises(TiltyardError, match="in another group"):
        AgentGroup([loner, a])


class Limb(Actuator):
    got = None

    def mask_actions(self, mask):
        mask.forbid(0, 0)

    def on_action_received(self, actions):
        self.got = actions.continuous.tolist(), actions.discrete.tolist()

    def heuristic(self, actions):
        actions.discrete[0] = self.branches[0] - 1


def limbs():
    wheel, arm = (
        Limb("wheel", continuous=1, branches=[2]),
        Limb("Arm", continuous=2, branches=[3, 4]),
    )
    return Diarist(actuators=[wheel, Limb("idle"), arm])


def test_actuators_get_their_own_slices_in_the_order_of_their_names(drive):
    driver = drive(lambda academy: academy.add(limbs()))
    assert driver.report.specs[KEY].actions == ActionSpec(4, (3, 4, 2))
    assert np.flatnonzero(~driver.report.decisions[KEY].action_mask).tolist() == [0, 7]
    driver.game.step({KEY: Actions(np.float32([[1, 2, 3, 4]]), np.int32([[2, 3, 1]]))})
    wheel, idle, arm = driver.made.actuators
    assert (arm.got, driver.made.value, wheel.got, idle.got) == (
        ([1, 2], [2, 3]),
        3,
        ([4], [1]),
        None,
    )
    academy = Academy()
    agent = academy.add(limbs())
    academy.step()
    assert [part.tolist() for part in agent.last_actions] == [[0, 0, 1, 0], [2, 0, 1]]


def faulty(behavior=None, sensors=(), **methods):
    behavior = behavior or Behavior("A", observations=1, branches=[2, 3])
    methods = {"collect_observations": lambda self, sensor: sensor.add(0)} | methods
    return type("Hero", (Agent,), methods)(behavior, sensors=sensors)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (
            {"collect_observations": lambda self, sensor: sensor.add(1, (2, 3))},
            "sensor 'VectorSensor_size1' was given 3 observations, but its size is 1. Give it 1",
        ),
        ({"collect_observations": lambda self, sensor: None}, "was given 0 observations"),
        (
            {"collect_observations": lambda self, sensor: sensor.add(np.nan)},
            r"sensor 'VectorSensor_size1' has nan at index \[0\]. Look for",
        ),
        ({"collect_observations": lambda self, sensor: sensor.add(1e39)}, "has inf at index"),
        (
            {"collect_observations": lambda self, sensor: sensor.add(None)},
            "takes numbers, not None",
        ),
        ({"behavior": Behavior("A", continuous=1)}, "observations=0"),
        ({"sensors": [VectorSensor(2, name="Goal")]}, "sensor 'Goal' was given 0 observations"),
        (
            {"sensors": [BufferSensor(2, 2), BufferSensor(3, 3)]},
            "2 sensors named 'BufferSensor'. Give each its own name",
        ),
        (
            {"mask_actions": lambda self, mask: mask.forbid(1, 0, 1, 2)},
            "forbids every choice of branch 1. Leave at least one",
        ),
        ({"mask_actions": lambda self, mask: mask.forbid(0, 2)}, r"its branches are \[2, 3\]"),
        ({"on_action_received": lambda self, actions: self.add_reward(np.nan)}, "the reward nan"),
        ({"on_episode_begin": lambda self: self.end_episode()}, "from inside on_episode_begin"),
        (
            {"collect_observations": lambda self, _: self.end_episode()},
            "inside collect_observations",
        ),
        ({"heuristic": lambda self, actions: [1, 1]}, "write into its argument"),
        ({"heuristic": lambda self, actions: actions.discrete.fill(2)}, "within the branches"),
        ({"observable": ["speed"]}, "cannot observe 'speed'"),
        ({"initialize": lambda self: self.academy.add(Diarist())}, "Make them alike"),
    ],
)
def test_a_mistake_names_the_agent_and_the_fix(parts, message):
    def play():
        academy = Academy()
        academy.add(faulty(**parts))
        academy.step()

    with pytest.raises(TiltyardError, match=rf"^Hero 0 \(behavior 'A'\).*{message}"):
        play()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Behavior(""), "name"),
        (lambda: Behavior("A?team=1"), "question mark"),
        (lambda: Behavior("A", observations=-1), "observations must be a whole number from 0"),
        (lambda: Behavior("A", continuous=1.5), "continuous must be"),
        (lambda: Behavior("A", branches=3), r"such as \[3\]"),
        (lambda: Behavior("A", branches=[2, 0]), "size of a branch"),
        (lambda: Behavior("A", stacks=0), "stacks"),
        (lambda: Behavior("A", policy="inference"), "'default', 'model', 'heuristic'"),
        (lambda: Behavior("A", policy="model"), "needs model="),
        (lambda: DecisionRequester(0), "period"),
        (lambda: DecisionRequester(2, offset=2), "below the period"),
        (lambda: Agent("A"), "needs a Behavior"),
        (lambda: Diarist().academy, "academy.add"),
        (lambda: Diarist().end_episode(), "not enabled"),
        (lambda: Diarist().set_behavior(Behavior("A")), "cannot change its observations"),
    ],
)
def test_settings_are_checked_when_they_are_made(make, message):
    with pytest.raises(TiltyardError, match=message):
        make()
