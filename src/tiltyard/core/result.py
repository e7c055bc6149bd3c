"""What `tiltyard.train` returns, and what it gives to callbacks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tiltyard.core.errors import TiltyardError, listing

Ending = Literal[
    "max_steps", "interrupted", "game_quit", "target_reward", "plateau", "time_limit", "callback"
]
Verdict = Literal["solved", "still improving", "stuck", "unclear"]


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What a callback is given: one behavior's statistics at one step."""

    behavior: str
    step: int
    mean_reward: float | None
    """None if too few episodes have ended, and in the summary of an evaluation."""
    stats: Mapping[str, float]
    """By TensorBoard's tag."""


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
    verdict: Verdict | None = None
    """None with self-play, and if the behavior has not trained."""
    curve: Mapping[int, float] = field(default_factory=dict, repr=False)
    """The learning curve: the mean reward by step, including the steps before a resume."""
    curves: Mapping[str, Mapping[int, float]] = field(default_factory=dict, repr=False)
    """All statistics in that form, by TensorBoard's tag."""


@dataclass(frozen=True, kw_only=True)
class TrainResult:
    """The run's folder, the result of each behavior, and why the run ended."""

    folder: Path
    behaviors: Mapping[str, BehaviorResult]
    ended_by: Ending

    @property
    def model(self) -> Path | None:
        """That of the run's only behavior."""
        return self._only_behavior().model

    @property
    def curve(self) -> Mapping[int, float]:
        """That of the run's only behavior."""
        return self._only_behavior().curve

    def _only_behavior(self) -> BehaviorResult:
        if len(self.behaviors) != 1:
            raise TiltyardError(
                f"The run has the behaviors {listing(self.behaviors)}. Choose one from `behaviors`."
            )
        return next(iter(self.behaviors.values()))
