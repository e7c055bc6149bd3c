"""`--trainer`: a configuration that was written for one trainer, run with another."""

from collections.abc import Collection, Mapping
from typing import Any

from tiltyard.config.trainers import TRAINERS
from tiltyard.core.errors import ConfigError, listing

_TUNING = ("hyperparameters", "time_horizon", "threaded")
_SIZES = ("normalize", "hidden_units", "num_layers")


def switched(written: dict[str, Any], trainer: str) -> dict[str, Any]:
    """`written` must be valid. What it says of the task and the run stays, and its tuning goes."""
    if trainer not in TRAINERS:
        raise ConfigError(f"Unknown trainer '{trainer}'. --trainer takes {listing(TRAINERS)}.")
    defaults, behaviors = written.get("default_settings"), written.get("behaviors") or {}
    usual = (defaults or {}).get("trainer_type") or "ppo"
    result = written | {
        "behaviors": {
            name: with_trainer(own or {}, usual, trainer) for name, own in behaviors.items()
        }
    }
    if defaults or not behaviors:
        result["default_settings"] = with_trainer(defaults or {}, usual, trainer)
    return result


def with_trainer(behavior: Mapping[str, Any], usual: str, trainer: str) -> dict[str, Any]:
    """One behavior, whose trainer is `usual` unless it names one."""
    result = {**behavior, "trainer_type": trainer}
    before, after = TRAINERS[behavior.get("trainer_type") or usual], TRAINERS[trainer]
    if before is after:
        return result
    if before.self_tuning or after.self_tuning:
        result = _without(result, _TUNING)
        result["network_settings"] = _without(result.get("network_settings"), _SIZES)
    elif before.replay_buffer != after.replay_buffer:
        result.pop("hyperparameters", None)
    else:
        unknown = before.hyperparameters.model_fields.keys() - after.hyperparameters.model_fields
        result["hyperparameters"] = _without(result.get("hyperparameters"), unknown)
    return result


def _without(section: Mapping[str, Any] | None, keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in (section or {}).items() if key not in keys}
