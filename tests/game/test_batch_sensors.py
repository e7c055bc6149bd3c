"""A batch with sensors, groups and a recorder against as many `Agent`s, and rays cast together."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiltyard import TiltyardError
from tiltyard.game import (
    Academy,
    Agent,
    AgentBatch,
    AgentGroup,
    Behavior,
    BufferSensor,
    CameraSensor,
    DemoRecorder,
    RaySensor,
    Shapes2D,
    StackingSensor,
)
from tiltyard.game.sensors import ray_queue

from support.agents import KEY, Driver, assert_same_reports

COUNT, GROUPS = 5, [0, 0, 1, 1, -1]
BEHAVIOR = Behavior("A", observations=1, continuous=1)


def sensors_at(x):
    world = Shapes2D()
    world.add_circles(np.array([[9.0, 0.5]]), 1, "apple")
    return [
        RaySensor(world, lambda: ((x(), 0), 0), ["apple"]),
        StackingSensor(CameraSensor(lambda: np.full((2, 2), x() / 9), width=2, height=2), 2),
        BufferSensor(2, 1, name="Things"),
    ]


class One(Agent):
    def initialize(self):
        self.sensors = sensors_at(lambda: self.x)

    def on_episode_begin(self):
        self.x = self.id

    def collect_observations(self, sensor):
        sensor.add(self.x)
        self.sensors[2].append([self.x])

    def on_action_received(self, actions):
        self.x += actions.continuous[0]


class Many(AgentBatch):
    def initialize(self):
        self.x = np.zeros(self.count)
        self.sensors = [sensors_at(lambda row=row: self.x[row]) for row in range(self.count)]
        self.set_groups(GROUPS)

    def on_episode_begin(self, rows):
        self.x[rows] = rows

    def collect_observations(self):
        for x, (_, _, things) in zip(self.x, self.sensors, strict=True):
            things.append([x])
        return self.x[:, None]

    def on_action_received(self, actions):
        self.x += actions.continuous[:, 0]


def plain(academy):
    agents = [academy.add(One(BEHAVIOR, max_step=7)) for _ in range(COUNT)]
    agents[0].recorder = DemoRecorder("plain")
    groups = AgentGroup(agents[:2]), AgentGroup(agents[2:4])

    @academy.on_post_step
    def referee():
        for group, reward in zip(groups, (1, -2), strict=True):
            group.add_reward(5, "goal")
            group.set_reward(reward, "goal")
        if academy.step_count == 4:
            groups[0].end_episode()


def batched(academy):
    batch = academy.add(Many(BEHAVIOR, COUNT, max_step=7, recorder=DemoRecorder("batch")))

    @academy.on_post_step
    def referee():
        batch.add_group_reward(5, "goal")
        batch.set_group_reward([1, -2], "goal")
        if academy.step_count == 4:
            batch.end_episode([0, 1])


def test_a_trainer_and_a_recording_cannot_tell_them_apart():
    with Driver(plain) as agents, Driver(batched) as batch:
        for _ in range(20):
            agents.step(0.25)
            batch.step(0.25)
            assert_same_reports(agents.report, batch.report)
            assert agents.report.messages == batch.report.messages
        assert batch.report.decisions[KEY].group.tolist() == [1, 1, 2, 2, 0]
        assert batch.report.decisions[KEY].group_reward.tolist() == [1, 1, -2, -2, 0]
    recorded = Path("Demonstrations/batch.demo").read_bytes()
    assert recorded.replace(b"batch", b"plain") == Path("Demonstrations/plain.demo").read_bytes()


def test_a_batch_needs_no_vector():
    def make(academy):
        sensors = [sensors_at(lambda row=row: row)[:1] for row in range(2)]
        academy.add(AgentBatch(Behavior("A", continuous=1), 2, sensors=sensors))

    with Driver(make) as driver:
        (rays,) = driver.report.decisions[KEY].obs
    assert rays[:, 2] * 20 == pytest.approx(np.array([9, 8]) - 0.75**0.5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: AgentBatch(BEHAVIOR, 3, sensors=sensors_at(int)), "a list of sensors for each"),
        (lambda: AgentBatch(BEHAVIOR, 2, sensors=[sensors_at(int), []]), "Row 1 .* other sensors"),
        (lambda: AgentBatch(Behavior("A", continuous=1), 2), "observes nothing"),
        (lambda: AgentBatch(BEHAVIOR, 2).set_groups([0, 2]), "from -1 to 1"),
        (lambda: AgentBatch(BEHAVIOR, 2).set_groups([0.5, 1]), "whole numbers"),
        (lambda: AgentBatch(BEHAVIOR, 2).add_group_reward(1), "Call set_groups first"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(TiltyardError, match=message):
        Academy().add(mistake())


class Looker(Agent):
    """It moves the shared apples while it observes, as a game may do to hide the agent itself."""

    def collect_observations(self, sensor):
        self.apples[:] = self.academy.rng.uniform(-5, 5, self.apples.shape)
        self.alone = self.sensors[0].observe()


@given(st.integers(0, 10**6), st.sampled_from([1, 2**15]))
def test_rays_cast_together_are_those_cast_alone(seed, most_pairs):
    rng, apples, shared = np.random.default_rng(seed), np.zeros((3, 2)), Shapes2D()
    shared.add_walls(rng.uniform(-5, 5, (2, 2, 2)), "wall")
    shared.add_circles(apples, 0.7, "apple")

    def make(academy):
        for radius in 0, 0.3, 0.3, 0.3, 0:
            world, pose = rng.choice([shared, shared, Shapes2D()]), rng.uniform(-5, 5, 3)
            rays = RaySensor(
                world, lambda p=pose: (p[:2], p[2]), ["apple"], length=6, radius=radius
            )
            looker = academy.add(Looker(Behavior("A", continuous=1), sensors=[rays]))
            looker.apples = apples
            yield looker

    with pytest.MonkeyPatch.context() as patch, Driver(lambda a: list(make(a))) as driver:
        patch.setattr(ray_queue, "_MOST_PAIRS", most_pairs)
        shared.add_circles(rng.uniform(-5, 5, (1, 2)), 1, "stone")
        driver.step()
        (together,) = driver.report.decisions[KEY].obs
        np.testing.assert_allclose(together, [each.alone for each in driver.made], atol=1e-6)


def test_an_agent_can_read_its_rays_while_it_masks_its_actions():
    class Careful(Agent):
        def mask_actions(self, mask):
            self.ahead = self.last_observations["RayPerceptionSensor"][:3]

    behavior, sensors = Behavior("A", branches=[2]), sensors_at(lambda: 0)[:1]
    with Driver(lambda academy: academy.add(Careful(behavior, sensors=sensors))) as driver:
        assert driver.made.ahead == pytest.approx([1, 0, (9 - 0.75**0.5) / 20])
