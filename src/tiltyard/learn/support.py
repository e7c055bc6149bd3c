"""What this release can train. The schema accepts more: all that ML-Agents does."""

from collections.abc import Iterator

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import BehaviorSpec


def unsupported_settings(settings: BehaviorSettings) -> list[str]:
    wanted = {
        f"trainer_type: {settings.trainer_type}": settings.trainer_type != "ppo",
        "memory": settings.network_settings.memory,
        "self_play": settings.self_play,
        "behavioral_cloning": settings.behavioral_cloning,
        **{name: name != "extrinsic" for name in settings.reward_signals.active},
    }
    return [f"`{name}`" for name, used in wanted.items() if used]


def check(behavior: str, settings: BehaviorSettings, spec: BehaviorSpec | None = None) -> None:
    missing = unsupported_settings(settings)
    missing += _unsupported_sensors(spec, settings) if spec else []
    if missing:
        raise ConfigError(
            f"'{behavior}' uses what this release cannot train: {', '.join(missing)}. "
            "It trains PPO with extrinsic rewards on vector and ray observations."
        )
    if spec and not any(sensor.shape[0] for sensor in spec.observations):
        raise ConfigError(
            f"'{behavior}' observes nothing. Give it a vector observation, or add a sensor."
        )
    if spec and not (spec.actions.continuous or spec.actions.branches):
        raise ConfigError(f"'{behavior}' has no actions. Add some in Behavior Parameters.")


def _unsupported_sensors(spec: BehaviorSpec, settings: BehaviorSettings) -> Iterator[str]:
    for sensor in spec.observations:
        if len(sensor.shape) > 1:
            kind = "image" if len(sensor.shape) == 3 else "buffer sensor"
            yield f"the {kind} '{sensor.name}' {list(sensor.shape)}"
        elif sensor.goal and settings.network_settings.goal_conditioning_type == "hyper":
            yield f"the goal signal '{sensor.name}' (set `goal_conditioning_type: none`)"
