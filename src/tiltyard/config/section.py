"""The base of every group of settings, and the types of their values."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator
from pydantic_core import PydanticCustomError

from tiltyard.config.document import where, without
from tiltyard.core.constants import FLOAT32_MAX
from tiltyard.core.errors import nearest

INT32_MAX = 2**31 - 1


def _scientific(value: Any) -> Any:
    """People write step counts as `5.0e5`, which pydantic does not take for an int."""
    if isinstance(value, str) and re.fullmatch(r"(\d+\.?\d*|\.\d+)[eE]\+?\d+", value):
        return float(value)
    return value


Whole = Annotated[int, BeforeValidator(_scientific)]
Count = Annotated[Whole, Field(ge=0)]
Positive = Annotated[Whole, Field(ge=1)]
Int32 = Annotated[Whole, Field(ge=-1, le=INT32_MAX)]
Number = Annotated[float, Field(ge=-FLOAT32_MAX, le=FLOAT32_MAX)]
NonNegative = Annotated[float, Field(ge=0, le=FLOAT32_MAX)]
Fraction = Annotated[float, Field(ge=0, le=1)]


def ours(default: Any) -> Any:
    """A field that ML-Agents does not know. It is written out only if it is not the default."""
    return Field(default=default, exclude_if=lambda value: value == default)


class Section(BaseModel):
    """A frozen and checked group of settings. Validate with a list as context to collect warnings.

    The docstring of a field is what editors and docs/settings.md say of its key.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    lenient: ClassVar[bool] = False
    """ML-Agents ignores unknown keys here, so real files have them: warn, and do not fail."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, Mapping):
            return data
        for key in data:
            if cls._takes(key, data[key]):
                continue
            problem = f"unknown key '{key}'. {cls._advice(str(key))}"
            if not cls.lenient:
                raise PydanticCustomError("key", "{problem}", {"problem": problem, "key": key})
            if info.context is not None:
                info.context.append(f"{where(key)}: ignoring the {problem}")
        # A key with nothing after it, such as a section that is commented out, keeps its default.
        return {key: value for key, value in data.items() if value is not None}

    @classmethod
    def _takes(cls, key: Any, value: Any) -> bool:
        return key in cls.model_fields

    @classmethod
    def _advice(cls, key: str) -> str:
        """What to do about an unknown key."""
        for name, subsection in cls._subsections():
            if key in subsection.model_fields:
                return f"It belongs under '{name}'."
        if match := nearest(key, cls.model_fields):
            return f"Did you mean '{match}'?"
        closest = nearest(key, cls.model_fields, cutoff=0)
        others = ", ".join(name for name in cls.model_fields if name != closest)
        return f"The nearest valid key is '{closest}'. The others here are: {others or 'none'}."

    @classmethod
    def _subsections(cls) -> Iterator[tuple[str, type["Section"]]]:
        for name, field in cls.model_fields.items():
            for kind in (field.annotation, *get_args(field.annotation)):
                if isinstance(kind, type) and issubclass(kind, Section):
                    for variant in (kind, *kind.__subclasses__()):
                        yield name, variant


def merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """A deep merge that keeps the keys of `over`, which know their lines."""
    merged = without(base, over)
    for key, value in over.items():
        below = base.get(key)
        if isinstance(below, Mapping) and isinstance(value, Mapping):
            value = merge(below, value)
        elif value is None and key in ("hyperparameters", "network_settings", "reward_signals"):
            value = below  # these cannot be turned off, so an empty one changes nothing
        merged[key] = value
    return merged
