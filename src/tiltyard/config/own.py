"""Settings that name a class of the user's. Reading them imports nothing."""

import json
import re
from contextlib import suppress
from typing import Any

from pydantic import Field, JsonValue, field_validator

from tiltyard.config.section import Section


class OwnCode(Section):
    """Names a class in the user's code, and the keywords to construct it with."""

    use: str
    """The class to use, written as `file.py:Class` or `package.module:Class`."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """The keyword arguments that are passed to the class."""

    @field_validator("use")
    @classmethod
    def _names_a_class(cls, name: str) -> str:
        if not re.fullmatch(r"(.+\.py|[^\W\d][\w.]+):\w+", name):
            raise ValueError(f"`use` takes file.py:Class or package.module:Class, not '{name}'")
        return name

    @field_validator("options", mode="before")
    @classmethod
    def _parse_scalars(cls, value: Any) -> Any:
        """The YAML reader leaves scalars as text, and here no schema knows their types."""
        if isinstance(value, dict):
            return {str(key): cls._parse_scalars(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(cls._parse_scalars, value))
        if isinstance(value, str):
            with suppress(ValueError, RecursionError):
                return json.loads(value.lower() if value in ("True", "False") else value)
        return value
