"""Lessons from a JSON file, which a script moves through by reporting its progress."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tiltyard.core.errors import listing
from unityagents.exception import UnityEnvironmentException

_KEYS = ("measure", "thresholds", "min_lesson_length", "signal_smoothing", "parameters")


class _Number(int):
    """`get_lesson_number` was a method in 2017, and a property later."""

    def __call__(self) -> int:
        return int(self)


class Curriculum:
    """The lessons in the file at `location`. Without a file it gives no parameters."""

    def __init__(
        self, location: str | os.PathLike[str] | None, default_reset_parameters: Mapping[str, float]
    ) -> None:
        self.data = None if location is None else _read(Path(location), default_reset_parameters)
        self.max_lesson_number = len(self.data["thresholds"]) if self.data else 0
        self.lesson_number = self.lesson_length = 0
        self.smoothing_value = 0.0

    @property
    def measure(self) -> str | None:
        return self.data["measure"] if self.data else None

    @property
    def get_lesson_number(self) -> _Number:
        return _Number(self.lesson_number)

    def set_lesson_number(self, value: int) -> None:
        self.lesson_number = max(0, min(value, self.max_lesson_number))
        self.lesson_length = 0

    def increment_lesson(self, progress: float | None) -> None:
        """Go to the next lesson if `progress` is above this lesson's threshold."""
        if not self.data or progress is None:
            return
        if self.data["signal_smoothing"]:
            progress = self.smoothing_value = 0.25 * self.smoothing_value + 0.75 * progress
        self.lesson_length += 1
        ahead = self.data["thresholds"][self.lesson_number :]
        if ahead and progress > ahead[0] and self.lesson_length > self.data["min_lesson_length"]:
            self.set_lesson_number(self.lesson_number + 1)

    def get_config(self, lesson: int | None = None) -> dict[str, float]:
        """Return the reset parameters of a lesson, by default of the current one."""
        at = self.lesson_number if lesson is None else max(0, min(lesson, self.max_lesson_number))
        return {k: values[at] for k, values in self.data["parameters"].items()} if self.data else {}

    def get_lesson(self, progress: float | None) -> dict[str, float]:
        """As in 2017: report progress, and get the parameters."""
        self.increment_lesson(progress)
        return {} if progress is None else self.get_config()


def _read(path: Path, known: Mapping[str, float]) -> dict[str, Any]:
    try:
        data = dict(json.loads(path.read_bytes()))
        if missing := [key for key in _KEYS if key not in data]:
            raise ValueError(f"it lacks {listing(missing)}")
        for name, values in data["parameters"].items():
            if name not in known:
                raise ValueError(f"the game has no reset parameter '{name}', only {listing(known)}")
            if len(values) != len(data["thresholds"]) + 1:
                raise ValueError(f"'{name}' needs one more value than there are thresholds")
    except (OSError, AttributeError, TypeError, ValueError) as error:
        raise UnityEnvironmentException(f"Cannot use the curriculum {path}: {error}.") from error
    return data
