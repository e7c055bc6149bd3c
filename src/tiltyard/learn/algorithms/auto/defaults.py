"""The defaults of `auto` that follow from the game. They never depend on the machine."""

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import BehaviorSpec

_FIRST_STEPS, _LATER_PACE = 4000, 3
_FIRST_DUEL_STEPS, _LATER_DUEL_PACE = 50_000, 6  # with continuous actions
_MOST_ROWS, _MOST_BYTES = 1_000_000, 10**9  # of the replay buffer
_MOST_UPDATES = 32  # while every agent takes one step
_PIXEL_VALUES, _ENTITIES = 2500, 6  # that cost about as much as an update on vectors does


def buffer_size(spec: BehaviorSpec, memory_size: int) -> int:
    row_bytes = sum(sensor.row_bytes for sensor in spec.observations) + 4 * memory_size
    return max(min(_MOST_BYTES // row_bytes, _MOST_ROWS), 1)


def buffer_init_steps(spec: BehaviorSpec) -> int:
    """A body with many joints learns a poor gait unless it first moves at random for a while."""
    return min(max(100 * spec.actions.continuous**2, 256), 5000)


def tau(spec: BehaviorSpec) -> float:
    """Advantage learning slows the values down, so without continuous actions it is higher."""
    return 0.02 if spec.actions.continuous else 0.05


def batch_size(spec: BehaviorSpec, settings: BehaviorSettings) -> int:
    least = 4 * settings.network_settings.sequence_length
    return settings.hyperparameters.batch_size or max(64 if encoding_cost(spec) else 128, least)


def steps_per_update(
    spec: BehaviorSpec, agents: int, steps: int = 0, self_play: bool = False
) -> float:
    """One, unless that would keep the game waiting for long.

    Many agents bring many steps but little time, and an agent must live to the end of an episode
    before there is anything to learn from it. With only discrete actions, fewer updates are enough
    after the first steps. Self-play can need millions of steps, too many for an update each.
    """
    later = min(steps / _FIRST_STEPS, _LATER_PACE)
    if spec.actions.continuous:
        later = min(steps / _FIRST_DUEL_STEPS, _LATER_DUEL_PACE) if self_play else 1
    return max(encoding_cost(spec), agents / _MOST_UPDATES, later, 1)


def encoding_cost(spec: BehaviorSpec) -> float:
    """In updates on vectors, which have none."""
    sensors = [sensor for sensor in spec.observations if sensor.size]
    images = sum(sensor.size for sensor in sensors if len(sensor.shape) == 3)
    entities = sum(sensor.shape[0] for sensor in sensors if len(sensor.shape) == 2)
    return images / _PIXEL_VALUES + entities / _ENTITIES
