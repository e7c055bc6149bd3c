"""What `tiltyard.train` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Ending = Literal["max_steps", "interrupted", "game_quit", "target_reward", "plateau", "time_limit"]


@dataclass(frozen=True, kw_only=True)
class BehaviorResult:
    steps: int
    """Including those before a resume."""
    mean_reward: float | None
    """Of the episodes that began last. None if too few have ended."""
    model: Path | None
    """The `.onnx` file. None if the run saved nothing, as with `inference`."""
    checkpoint: Path | None
    mean_group_reward: float | None = None
    """With POCA: what their groups earned in those episodes."""
    elo: float | None = None
    """With self-play."""
    best_model: Path | None = None
    best_score: float | None = None
    """Its evaluation, training reward or rating. None if too few episodes have ended."""
    best_step: int | None = None


@dataclass(frozen=True, kw_only=True)
class TrainResult:
    folder: Path
    behaviors: Mapping[str, BehaviorResult]
    ended_by: Ending
