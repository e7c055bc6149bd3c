"""What a checkpoint keeps of the run as a whole. The names of these fields are stored."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CurriculumState:
    """How far a curriculum has come."""

    lessons: dict[str, int]  # by parameter
    smoothed: dict[str, float]
    episodes: dict[str, list[tuple[float, float]]]  # by behavior, in this lesson


@dataclass(frozen=True)
class RunState:
    """Each behavior's checkpoints have a copy, and the one that was saved last counts."""

    serial: int  # counts the run's saves
    curriculum: CurriculumState
    teams: list[int]  # in the order of their turns
