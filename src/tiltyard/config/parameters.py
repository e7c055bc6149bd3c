"""`environment_parameters`: constants, samplers and curricula."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from tiltyard.config.section import Count, Int32, NonNegative, Number, Section
from tiltyard.core.steps import Sampler


class SamplerParameters(Section):
    seed: Int32 = -1
    """The seed of the sampler. With -1, it is derived from the seed of the run."""

    @property
    def numbers(self) -> tuple[float, ...]:
        return tuple(value for name, value in self if name != "seed")


class Constant(SamplerParameters):
    value: Number = 0.0
    """The value of the parameter."""


class Gaussian(SamplerParameters):
    mean: Number = 1.0
    """The mean of the normal distribution."""
    st_dev: NonNegative = 1.0
    """The standard deviation of the normal distribution."""


class Uniform(SamplerParameters):
    min_value: Number = 0.0
    """The smallest value that can be drawn."""
    max_value: Number = 1.0
    """The largest value that can be drawn."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_value > self.max_value:
            raise ValueError(f"min_value ({self.min_value}) exceeds max_value ({self.max_value})")
        return self


class MultiRange(SamplerParameters):
    intervals: Annotated[tuple[tuple[Number, Number], ...], Field(min_length=1)] = ((0.0, 1.0),)
    """The intervals that values are drawn from, such as `[[1, 2], [5, 6]]`."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        for low, high in self.intervals:
            if low > high:
                raise ValueError(f"the interval [{low}, {high}] starts above its end")
        return self

    @property
    def numbers(self) -> tuple[float, ...]:
        return tuple(end for interval in self.intervals for end in interval)


SAMPLERS: dict[str, type[SamplerParameters]] = {
    "constant": Constant,
    "uniform": Uniform,
    "gaussian": Gaussian,
    "multirangeuniform": MultiRange,
}


class SamplerSettings(Section):
    sampler_type: Literal["constant", "uniform", "gaussian", "multirangeuniform"]
    """The distribution that the game draws from. For a constant, you can write just the number."""
    sampler_parameters: SerializeAsAny[SamplerParameters]
    """The settings of the distribution. The keys depend on `sampler_type`."""

    @model_validator(mode="before")
    @classmethod
    def _a_number_is_a_constant(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            return data
        return {"sampler_type": "constant", "sampler_parameters": {"value": data}}

    @field_validator("sampler_parameters", mode="before")
    @classmethod
    def _of_this_sampler(cls, value: Any, info: ValidationInfo) -> Any:
        if "sampler_type" not in info.data:  # itself invalid, and reported
            return SamplerParameters()
        return SAMPLERS[info.data["sampler_type"]].model_validate(value)


class CompletionCriteria(Section):
    lenient = True
    behavior: str
    """The name of the behavior whose results decide when the lesson ends."""
    measure: Literal["reward", "progress", "group_reward", "elo"] = "reward"
    """What is compared with `threshold`: a mean return, the rating, or the step / `max_steps`."""
    min_lesson_length: Count = 0
    """The number of episodes that must end after the last change of any lesson."""
    signal_smoothing: bool = True
    """Whether a reward measure is smoothed: 0.25 of the previous value plus 0.75 of the new one."""
    threshold: float = 0.0
    """The lesson ends when the measure is above this value."""
    require_reset: bool = False
    """Whether to reset the games when the lesson ends."""

    @model_validator(mode="after")
    def _progress_is_a_fraction(self) -> Self:
        if self.measure == "progress" and not 0 <= self.threshold <= 1:
            raise ValueError(f"a progress threshold is between 0 and 1, not {self.threshold}")
        return self


class Lesson(Section):
    value: SamplerSettings
    """The value of the parameter in this lesson. It is a number or a sampler."""
    name: str
    """The name of the lesson, which is shown in the log."""
    completion_criteria: CompletionCriteria | None = None
    """The conditions for ending the lesson. Every lesson except the last needs them."""


class ParameterSettings(Section):
    """Always a curriculum: a number or a sampler is one with a single lesson."""

    curriculum: Annotated[tuple[Lesson, ...], Field(min_length=1)]
    """The list of lessons, from the first to the last."""

    @model_validator(mode="before")
    @classmethod
    def _one_lesson(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and not any(str(key).startswith("sampler") for key in data):
            return data
        SamplerSettings.model_validate(data)  # so that an error has the place it was written in
        return {"curriculum": [{"name": "Lesson0", "value": data}]}

    @model_validator(mode="after")
    def _lessons_can_end(self, info: ValidationInfo) -> Self:
        *earlier, last = self.curriculum
        for lesson in earlier:
            if lesson.completion_criteria is None:
                raise ValueError(
                    f"lesson '{lesson.name}' needs completion_criteria, as it is not the last"
                )
        if last.completion_criteria and info.context is not None:
            info.context.append(
                f"Lesson '{last.name}' is the last, so its completion_criteria are ignored."
            )
        return self


def samplers(parameters: Mapping[str, SamplerSettings], seed: int) -> dict[str, Sampler]:
    """What a game is sent. Samplers without a seed of their own count up from `seed`."""
    seeds = count(seed)
    return {name: sampler(settings, seeds) for name, settings in parameters.items()}


def sampler(settings: SamplerSettings, seeds: Iterator[int]) -> Sampler:
    given = settings.sampler_parameters
    seed = next(seeds) % 2**31 if given.seed == -1 else given.seed
    return Sampler(settings.sampler_type, given.numbers, seed, seed_is_given=given.seed != -1)
