"""The cases in which `trainer_type: auto` hands a behavior to another trainer."""

import logging
from typing import Any

from tiltyard.checkpoints.checkpoint import Checkpoint
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.section import merge
from tiltyard.core.errors import CheckpointError

log = logging.getLogger(__name__)

_OF_THE_TRAINER = ("trainer_type", "hyperparameters", "time_horizon", "threaded")
_BATCH_SIZE, _BATCHES = 256, 16
_FOR_CHANGING_OPPONENTS = {"learning_rate": 3e-4, "learning_rate_schedule": "constant"}


def choose_trainer(
    name: str, settings: BehaviorSettings, stored: Checkpoint | None, grouped: bool
) -> BehaviorSettings:
    """The settings to train with. `grouped` is whether its first agents came in groups."""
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
        return _handed_over(settings, kept)
    if was_auto or not grouped:
        return settings

    log.info("auto trains '%s' with POCA, because its agents play in groups.", name)
    size = max(_BATCH_SIZE, settings.network_settings.sequence_length)
    pace = _FOR_CHANGING_OPPONENTS if settings.self_play else {"learning_rate": 1e-3}
    hyper = {"batch_size": size, "buffer_size": _BATCHES * size, **pace}
    return _handed_over(settings, {"trainer_type": "poca", "hyperparameters": hyper})


def _handed_over(settings: BehaviorSettings, changes: dict[str, Any]) -> BehaviorSettings:
    rest = settings.traits.without_own_defaults(settings.model_dump(exclude=set(_OF_THE_TRAINER)))
    return BehaviorSettings.model_validate(merge(rest, changes))
