"""A Python game past the limits or the memory is refused before anything large is made."""

import tracemalloc
from types import SimpleNamespace

import pytest

from tiltyard import TiltyardError
from tiltyard.core import limits
from tiltyard.game import (
    Academy,
    Actuator,
    Agent,
    AgentBatch,
    Behavior,
    BufferSensor,
    CameraSensor,
    GridSensor,
    RaySensor,
    Sensor,
    StackingSensor,
    VectorSensor,
)

SMALL = Behavior("A", observations=1, continuous=1)


def set_free_memory(monkeypatch, size):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=size))


def add_agents(count, behavior=SMALL, **parts):
    academy = Academy()
    return [academy.add(Agent(behavior, **parts)) for _ in range(count)]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Behavior("A", observations=10**10), "10,000,000,000 observed values"),
        (lambda: Behavior("A", observations=10, stacks=10**9), "observed values"),
        (lambda: Behavior("A", continuous=10**9), "continuous actions"),
        (lambda: Behavior("A", branches=[10**9]), "discrete choices"),
        (lambda: Behavior("A", branches=[2] * 2000), "discrete branches"),
        (lambda: Actuator("Arm", branches=[10**9]), "'Arm' has 1,000,000,000 discrete choices"),
        (lambda: CameraSensor(list, width=10**5, height=10**5), "'CameraSensor' has"),
        (lambda: StackingSensor(CameraSensor(list), 2000), "6,000 channels"),
        (lambda: GridSensor(list, list, ["a"], size=(10**9, 2)), "observed values"),
        (lambda: RaySensor(list, list, [], rays_per_direction=10**9), "observed values"),
        (lambda: BufferSensor(10**9, 10), "observed values"),
        (lambda: VectorSensor(3).add_one_hot(0, 10**10), "its size is 3"),
        (lambda: Academy().areas(10**10), "areas"),
        (lambda: AgentBatch(SMALL, 10**10), "10,000,000,000 agents"),
        (lambda: AgentBatch(Behavior("A", observations=10**6), 10**6), "One step of"),
        (lambda: AgentBatch(Behavior("A", observations=1, continuous=10**4), 10**6), "are free"),
        (lambda: add_agents(1, sensors=[Sensor(n, [2**26]) for n in "ab"]), "observed values"),
        (lambda: add_agents(1, actuators=[Actuator(n, branches=[2**20]) for n in "ab"]), "choices"),
        (lambda: add_agents(10**9, Behavior("A", observations=2**26)), "of the 9 agents"),
    ],
)
def test_what_is_too_large_is_refused_and_takes_no_memory(monkeypatch, build, message):
    set_free_memory(monkeypatch, 16 * 10**9)
    tracemalloc.start()
    try:
        with pytest.raises(TiltyardError, match=message):
            build()
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


def test_agents_share_the_memory_and_give_it_back(monkeypatch):
    set_free_memory(monkeypatch, 40_000)
    first, _ = add_agents(2, Behavior("A", observations=1000))
    third = Agent(Behavior("B", observations=1000))
    with pytest.raises(TiltyardError, match="of memory are free"):
        first.academy.add(third)
    first.disable()
    assert first.academy.add(third).enabled


def test_batches_and_teams_are_counted_together(monkeypatch):
    monkeypatch.setattr(limits, "BEHAVIORS", 2)
    academy = Academy()
    academy.add(AgentBatch(SMALL, limits.AGENTS))
    with pytest.raises(TiltyardError, match="1,048,577 agents"):
        academy.add(Agent(SMALL))
    academy.add(Agent(Behavior("B", team=0)))
    with pytest.raises(TiltyardError, match="more than 2 behaviors and teams"):
        academy.add(Agent(Behavior("B", team=1)))
