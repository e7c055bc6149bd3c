"""Refusing a behavior that cannot be trained, with its name in the message."""

from collections.abc import Iterator
from contextlib import contextmanager

from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import BehaviorSpec


def check_behavior(behavior: str, spec: BehaviorSpec) -> None:
    if not any(sensor.size for sensor in spec.observations):
        raise ConfigError(
            f"'{behavior}' observes nothing. Give it a vector observation, or add a sensor."
        )
    if not spec.actions.columns:
        raise ConfigError(f"'{behavior}' has no actions. Add some in Behavior Parameters.")


@contextmanager
def blaming(behavior: str) -> Iterator[None]:
    """Networks and buffers say why they cannot be built, but do not know whose they are."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"'{behavior}' cannot start: {error}.") from error
