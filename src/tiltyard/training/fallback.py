"""A checkpoint of another trainer goes on with that trainer, even with `trainer_type: auto`."""

import logging
from typing import Any

from tiltyard.checkpoints.checkpoint import Checkpoint
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.section import merge
from tiltyard.core.errors import CheckpointError

log = logging.getLogger(__name__)

_OF_THE_TRAINER = ("trainer_type", "hyperparameters", "time_horizon", "threaded")


def choose_trainer(
    name: str, settings: BehaviorSettings, stored: Checkpoint | None
) -> BehaviorSettings:
    """The settings to train with."""
    earlier = stored.settings if stored else None
    was_auto = bool(earlier and earlier.traits.self_tuning)
    if not settings.traits.self_tuning:
        if stored and was_auto:
            raise CheckpointError(
                f"{stored.path} is of `trainer_type: auto`, whose networks {settings.trainer_type} "
                "cannot use. Add --trainer auto, or start a new run with it as --teacher."
            )
        return settings
    if stored and not was_auto:
        earlier = earlier or BehaviorSettings()  # ML-Agents does not say; this is its default
        log.warning(
            "'%s' goes on with %s, which trained %s. For auto to take over from another trainer, "
            "start a new run with that as --teacher.",
            name,
            earlier.trainer_type,
            stored.path,
        )
        kept = earlier.model_dump(include={*_OF_THE_TRAINER, "network_settings"})
        # Code is loaded only if the user names it, and never because a checkpoint does.
        now = settings.network_settings.model_dump(include={"deterministic", "encoders"})
        kept["network_settings"] |= {"encoders": {}} | now
        rest = settings.model_dump(exclude=set(_OF_THE_TRAINER))
        if settings.self_play:
            rest["self_play"] = _self_play(settings, earlier)
        return BehaviorSettings.model_validate(merge(rest, kept))
    return settings


def _self_play(settings: BehaviorSettings, earlier: BehaviorSettings) -> dict[str, Any]:
    """Where the section has a default of `auto`, the earlier trainer's own value stays."""
    assert settings.self_play
    defaults = settings.traits.self_play_defaults
    given = settings.self_play.model_dump().items()
    stored = earlier.self_play.model_dump() if earlier.self_play else {}
    return stored | {key: value for key, value in given if defaults.get(key) != value}
