"""The `sweep` section: which settings to try, and how often."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from tiltyard.config.section import Number, Positive, Section


class Range(Section):
    """The values that a sweep may try for one key."""

    low: Number | None = None
    """The smallest value to try. If the key takes whole numbers, only those are tried."""
    high: Number | None = None
    """The largest value to try."""
    log: bool = False
    """Whether to draw values on a logarithmic scale."""
    choices: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The values to choose from, instead of `low` and `high`. You can also write just the list."""

    @model_validator(mode="before")
    @classmethod
    def _a_list_is_the_choices(cls, data: Any) -> Any:
        data = {"choices": data} if isinstance(data, list | tuple) else data
        choices = data.get("choices") if isinstance(data, dict) else None
        if isinstance(choices, list | tuple):
            return data | {"choices": [str(c).lower() if type(c) is bool else c for c in choices]}
        return data

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.choices and self.low is self.high is None:
            return self
        if self.choices or self.low is None or self.high is None:
            raise ValueError("a range is either a list of choices, or has `low` and `high`")
        if self.low >= self.high:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g})")
        if self.log and self.low <= 0:
            raise ValueError("with `log`, low must be above 0")
        return self


class SweepSettings(Section):
    """The `sweep` section."""

    ranges: Annotated[dict[str, Range], Field(min_length=1)]
    """The values to try, listed by the path of a key, such as `hyperparameters.learning_rate`."""
    trials: Positive = 20
    """The number of training runs, including those before a resume."""
    parallel: Annotated[Positive, Field(le=256)] = 1
    """The number of trials that run at the same time."""
    prune: bool = True
    """Whether to stop a trial whose score is below the median of earlier trials at that step."""
    behavior: str | None = None
    """The behavior whose score is used. The default is the first in alphabetical order."""
