"""A model from a checkpoint alone: ours, or one of ML-Agents."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tiltyard.checkpoints import checkpoint
from tiltyard.checkpoints.checkpoint import Checkpoint
from tiltyard.checkpoints.legacy import shapes
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.run import RunOptions
from tiltyard.core.errors import CheckpointError, ConfigError, listing
from tiltyard.core.specs import BehaviorSpec, ObservationSpec
from tiltyard.learn.policy import Weights
from tiltyard.nets.export import export


def model_of(
    path: Path,
    sensors: Sequence[ObservationSpec] | None = None,
    engine: str | None = None,
    options: RunOptions | None = None,
) -> bytes:
    """The ONNX model. `sensors` and `engine` override what a checkpoint says or implies."""
    weights, spec = weights_of(checkpoint.read(path), sensors, engine, options)
    return export(*weights, spec)


def weights_of(
    stored: Checkpoint,
    sensors: Sequence[ObservationSpec] | None = None,
    engine: str | None = None,
    options: RunOptions | None = None,
) -> tuple[Weights, BehaviorSpec]:
    spec, settings = stored.spec, stored.settings
    if not (spec and settings):
        spec, settings = shapes.infer(stored, sensors)
    if settings.network_settings.encoders:
        settings = _with_named_encoders(stored, settings, options)
    if engine:
        spec = replace(spec, release=(2, 0, 0) if engine == "barracuda" else None)
    try:
        weights = checkpoint.actor_weights(stored, spec, settings, np.random.default_rng(0))
    except (CheckpointError, ConfigError) as error:
        raise CheckpointError(
            f"{stored.path} is not of an agent with {spec}. Give the shapes of its sensors, in "
            f"order, as in --observations 3x84x84 8.\n{error}"
        ) from error
    return weights, spec


def _with_named_encoders(
    stored: Checkpoint, settings: BehaviorSettings, options: RunOptions | None
) -> BehaviorSettings:
    """A checkpoint may be a stranger's, so the code that it names is never loaded."""
    named = options and options.settings_for(str(stored.header.get("behavior")))
    if not (named and (encoders := named.network_settings.encoders)):
        used = listing(code.use for code in settings.network_settings.encoders.values())
        raise CheckpointError(
            f"{stored.path} was trained with the encoder {used}. Code is loaded only if you name "
            "it: give the configuration that does with --config."
        )
    network = settings.network_settings.model_copy(update={"encoders": encoders})
    return settings.model_copy(update={"network_settings": network})
