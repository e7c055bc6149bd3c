"""The `sweep` section: which settings to try, and how often."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from tiltyard.config.section import Number, Positive, Section


class Range(Section):
    """The values that a sweep may try for one key."""

    low: Number | None = None
    """The least value. A key that takes whole numbers is given whole ones."""
    high: Number | None = None
    """The greatest value."""
    log: bool = False
    """Draw evenly over the orders of magnitude."""
    choices: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The values to choose from, in place of `low` and `high`. A bare list means the same."""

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
    """By the path of a key, such as `hyperparameters.learning_rate`."""
    trials: Positive = 20
    """How many runs, including those before a resume."""
    parallel: Annotated[Positive, Field(le=256)] = 1
    """How many at once."""
    prune: bool = True
    """End a trial that is below the median of the earlier ones at the same step."""
    behavior: str | None = None
    """Whose score counts. By default the first by name."""
