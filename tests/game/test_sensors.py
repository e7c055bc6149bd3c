import enum
import math

import numpy as np
import pygame
import pymunk
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiltyard import TiltyardError
from tiltyard.game import (
    Academy,
    Agent,
    Behavior,
    BufferSensor,
    CameraSensor,
    GridSensor,
    PymunkCaster,
    RaySensor,
    Sensor,
    Shapes2D,
    StackingSensor,
    VectorSensor,
)

from support.agents import KEY, Diarist


class Counting(Sensor):
    count = 0

    def observe(self):
        self.count += 1
        return np.full(self.shape, self.count, np.uint8)


def test_a_vector_takes_what_games_have():
    sensor = VectorSensor(15, goal=True)
    sensor.add(1, True, np.float32(0.5), pygame.Vector2(2, 3), pymunk.Vec2d(4, 5), np.eye(2))
    sensor.add_one_hot(1, 2)
    sensor.add_one_hot(2, 2)
    assert sensor.observe() == [1, 1, 0.5, 2, 3, 4, 5, 1, 0, 0, 1, 0, 1, 0, 0]
    assert sensor.name == "VectorSensor_size15_GoalSignal"


def test_sensors_are_in_unitys_order_and_a_goal_is_marked(drive):
    names = ["size2", "Banana", "size10", "apple", "zebra"]
    sensors = [Counting(name, (1,), goal=name == "zebra") for name in names]
    specs = drive(lambda a: a.add(Diarist(sensors=sensors))).report.specs[KEY].observations
    assert [s.name for s in specs] == [
        "apple",
        "Banana",
        "size10",
        "size2",
        "VectorSensor_size1",
        "zebra",
    ]
    assert [s.goal for s in specs] == [False] * 5 + [True]


@given(st.integers(1, 4), st.sampled_from([(2,), (2, 3, 1)]), st.lists(st.booleans(), max_size=12))
def test_a_stack_is_the_latest_frames_oldest_first(stacks, shape, resets):
    sensor, history = StackingSensor(Counting("c", shape, png=len(shape) == 3), stacks), []
    for count, reset in enumerate(resets, 1):
        if reset:
            sensor.reset()
            history = []
        history.append(count)
        expected = np.concatenate([np.full(shape, n) for n in ([0] * stacks + history)[-stacks:]])
        np.testing.assert_array_equal(sensor.observe(), expected)


def test_an_agents_stack_advances_with_records_and_restarts_with_episodes(drive):
    behavior = Behavior("A", observations=1, stacks=3, continuous=1)
    driver = drive(lambda a: a.add(Diarist(behavior=behavior, max_step=2)))
    assert driver.step(1).decisions[KEY].obs[0].tolist() == [[0, 0, 1]]
    report = driver.step(1)
    assert report.terminals[KEY].obs[0].tolist() == [[0, 1, 2]]
    assert report.decisions[KEY].obs[0].tolist() == [[0, 0, 0]]
    assert list(driver.made.last_observations) == ["StackingSensor_size3_VectorSensor_size1"]


def test_a_buffer_pads_with_zeros_and_warns_once_of_what_it_drops(caplog):
    sensor = BufferSensor(2, 2)
    for row in range(4):
        sensor.append([row, 1])
    assert (sensor.observe().tolist(), len(caplog.messages)) == ([[0, 1], [1, 1]], 1)
    sensor.clear()
    sensor.append((5, 6))
    assert sensor.observe().tolist() == [[5, 6], [0, 0]]


def test_observable_attributes():
    class Mood(enum.Enum):
        CALM, ANGRY, ASLEEP = range(3)

    class Cat(Agent):
        observable = ("place", "mood", "hungry")
        place, mood = (1, 2), Mood.ANGRY

        @property
        def hungry(self):
            return self.step_count > 1

    academy = Academy()
    cat = academy.add(Cat(Behavior("Cat")))
    academy.run(steps=2)
    assert [(name, value.tolist()) for name, value in cat.last_observations.items()] == [
        ("ObservableAttribute:Cat.hungry", [1]),
        ("ObservableAttribute:Cat.mood", [0, 1, 0]),
        ("ObservableAttribute:Cat.place", [1, 2]),
    ]


def test_a_camera_reads_surfaces_and_arrays_alike():
    surface, pixels = pygame.Surface((3, 2)), np.zeros((2, 3, 3), np.uint8)
    surface.set_at((2, 0), (255, 51, 0))  # top right
    pixels[0, 2] = 255, 51, 0
    doubled = pixels.repeat(2, axis=0).repeat(2, axis=1)
    for picture in (surface, pixels, pixels / 255, np.dstack([pixels, pixels[..., 0]]), doubled):

        def seen(picture=picture, **options):
            return CameraSensor(lambda: picture, width=3, height=2, **options).observe()

        np.testing.assert_array_equal(seen(), pixels.transpose(2, 0, 1), strict=True)
        assert seen(grey=True).tolist() == [[[0, 0, 102], [0, 0, 0]]]
        assert seen(png=False)[:, 0, 2] == pytest.approx([1, 0.2, 0])


def test_rays_have_unitys_layout():
    world = Shapes2D()
    food = np.array([[1.0, 6.0], [1.0, 9.0]])
    world.add_circles(food, 1, "food")  # ahead
    world.add_circles(np.array([[1.0, 1.0]]), 1, "self")
    world.add_walls(np.array([[[3.0, 0], [3, 2]]]), "wall")  # to the right, and not listed

    def seen(**options):
        options |= {"rays_per_direction": 1, "max_degrees": 90, "length": 10}
        sensor = RaySensor(world, lambda: ((1, 1), math.pi / 2), ["self", "food"], **options)
        return sensor.observe().reshape(3, 4).round(6).tolist()

    ahead, right, left = [0, 1, 0, 0.4], [0, 0, 0, 0.2], [0, 0, 1, 1]
    assert seen() == [ahead, right, left]
    assert seen(alternating=False) == [right, ahead, left]
    food[0] = np.nan
    assert seen(radius=0.5)[:2] == [[0, 1, 0, 0.65], [0, 0, 0, 0.15]]


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.4]))
def test_our_caster_agrees_with_pymunk(seed, radius):
    rng, space, world = np.random.default_rng(seed), pymunk.Space(), Shapes2D()
    centres, walls = rng.uniform(-8, 8, (4, 2)), rng.uniform(-8, 8, (3, 2, 2))
    world.add_circles(centres, 1, "ball")
    world.add_walls(walls, "wall")
    shapes = [pymunk.Circle(space.static_body, 1, tuple(c)) for c in centres]
    shapes += [pymunk.Segment(space.static_body, tuple(a), tuple(b), 0) for a, b in walls]
    for shape in shapes:
        shape.tag = "ball" if isinstance(shape, pymunk.Circle) else "wall"
    me = pymunk.Body(body_type=pymunk.Body.KINEMATIC)
    space.add(*shapes, me, pymunk.Circle(me, 0.5))
    angles = rng.uniform(0, math.tau, 16)
    cast = ((0, 0), np.c_[np.cos(angles), np.sin(angles)], 9, radius)
    ours, theirs = world(*cast), PymunkCaster(space, ignore=me)(*cast)
    assert ours[0] == pytest.approx(theirs[0], abs=1e-6)
    assert ours[1] == theirs[1]


def test_a_grid_turns_with_the_agent_and_shows_the_nearest_thing():
    things = [
        (12, 10, 0.1, "food"),
        (10, 9, 0.1, "wall"),
        (10, 8.8, 0.1, "food"),
        (10, 10, 9, "cloud"),
    ]

    def cells(**options):
        pose = lambda: ((10, 10), 0)  # noqa: E731
        sensor = GridSensor(lambda: things, pose, ["food", "wall"], size=(3, 5), **options)
        return np.argwhere(sensor.observe() == 255).tolist()

    assert cells() == [[0, 1, 4], [1, 0, 2]]  # food two ahead, a wall to the right
    assert cells(rotate=False) == [[1, 1, 1]]  # the wall behind, and the food out of sight
    things[:] = [(10, 10, 0.6, "food")]
    assert cells() == [[0, 0, 2], [0, 1, 1], [0, 1, 2], [0, 1, 3], [0, 2, 2]]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: StackingSensor(BufferSensor(2, 2), 2), "cannot be stacked"),
        (lambda: BufferSensor(2, 2).append([1]), "as 2 numbers"),
        (lambda: CameraSensor(lambda: np.zeros((3, 8, 8))).observe(), r"shape \(3, 8, 8\)"),
        (lambda: CameraSensor(lambda: np.full((8, 8), 200.0)).observe(), "floats from 0 to 1"),
        (lambda: RaySensor(None, None, "food"), "tags is a list"),
        (lambda: RaySensor(lambda *_: ([1], [None]), lambda: (0, 0), []).observe(), "cast 7 rays"),
        (lambda: Shapes2D().add_circles([(0, 0)], 1), "NumPy array"),
        (
            lambda: StackingSensor(
                type("S", (Sensor,), {"observe": lambda _: [1]})("s", [2]), 2
            ).observe(),
            "shape",
        ),
    ],
)
def test_misuse_is_explained(use, message):
    with pytest.raises(TiltyardError, match=message):
        use()
