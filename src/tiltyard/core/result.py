"""What `tiltyard.train` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Ending = Literal["max_steps", "interrupted", "game_quit", "target_reward", "plateau", "time_limit"]


@dataclass(frozen=True, kw_only=True)
class BehaviorResult:
    """How one behavior's training ended, and where its files are."""

    steps: int
    """The number of steps, including those before a resume."""
    mean_reward: float | None
    """The mean return of the episodes that began last. None if too few have ended."""
    model: Path | None
    """The `.onnx` file. None if the run saved nothing, as with `inference`."""
    checkpoint: Path | None
    mean_group_reward: float | None = None
    """With POCA: the mean group reward in those episodes."""
    elo: float | None = None
    """The Elo rating, with self-play."""
    best_model: Path | None = None
    best_score: float | None = None
    """The best model's evaluation, training reward or rating. None with too few episodes."""
    best_step: int | None = None


@dataclass(frozen=True, kw_only=True)
class TrainResult:
    """The run's folder, the result of each behavior, and why the run ended."""

    folder: Path
    behaviors: Mapping[str, BehaviorResult]
    ended_by: Ending
