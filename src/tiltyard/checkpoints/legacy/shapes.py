"""A checkpoint of ML-Agents does not describe its agent, so that is inferred from its weights."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from tiltyard.checkpoints.checkpoint import Checkpoint
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.errors import CheckpointError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.game.models import model_facts

log = logging.getLogger(__name__)

_BODY, _HEAD = "networks.actor.body.", "networks.actor.head."
_BY_FIRST_CONVOLUTION = {16: "simple", 32: "nature_cnn", 35: "match3"}


def infer(
    stored: Checkpoint, sensors: Sequence[ObservationSpec] | None
) -> tuple[BehaviorSpec, BehaviorSettings]:
    """The weights tell all but the shapes of the sensors, which any model of that run has."""
    shapes = {name: tensor.shape for name, tensor in stored.tensors.items()}

    def sizes(pattern: str) -> list[int]:
        """The first axis of the tensors that match, which a checkpoint lists in order."""
        return [shape[0] for name, shape in shapes.items() if re.fullmatch(pattern, name)]

    layers = sizes(rf"{_BODY}(stack\.layers\.\d+|hyper)\.bias")
    if not layers:
        raise CheckpointError(
            f"{stored.path} has layers of a release of ML-Agents that is unknown."
        )
    convolutions = sizes(rf"{_BODY}encoder\.images\.\d+\.convolutions\.0\.bias")
    encoder = _BY_FIRST_CONVOLUTION.get(convolutions[0]) if convolutions else "fully_connected"
    memory = sizes(rf"{_BODY}lstm\.from_output")
    network = {
        "normalize": bool(sizes(r"normalizers\.\d+\.mean")),
        "hidden_units": layers[0],
        "num_layers": len(layers),
        "vis_encode_type": "resnet" if sizes(rf"{_BODY}.*\.stages\..*") else encoder or "simple",
        "memory": {"memory_size": 2 * memory[0]} if memory else None,
    }
    trainer = "sac" if sizes(rf"{_HEAD}continuous\.log_std\.bias") else "ppo"
    given = {"trainer_type": trainer, "network_settings": network}
    settings = BehaviorSettings.model_validate(given)
    actions = ActionSpec(
        sum(sizes(rf"{_HEAD}continuous\.mean\.bias")), tuple(sizes(rf"{_HEAD}branches\.\d+\.bias"))
    )

    release = None
    beside = None if sensors else _model_beside(stored.path)
    if beside:
        sensors = beside.sensors
        release = (2, 0, 0) if beside.for_barracuda else None
    elif not sensors:
        widths = sizes(r"normalizers\.\d+\.mean") or sizes(rf"{_BODY}stack\.layers\.0\.weight")
        sensors = [ObservationSpec((width,)) for width in widths] or [ObservationSpec((1,))]
        log.warning(
            "No model lies beside %s, so its sensors are taken to be vectors of %s. If the agent "
            "has others, give them with --observations.",
            stored.path,
            widths,
        )
    goal = sizes(rf"{_BODY}hyper\.stack\.layers\.0\.weight")
    if goal and not any(sensor.goal for sensor in sensors):
        sensors = _with_goals(sensors, goal[0], layers[0])
    return BehaviorSpec(tuple(sensors), actions, release), settings


def _model_beside(path: Path) -> model_facts.Facts | None:
    folder = path.absolute().parent
    models = [path.with_suffix(".onnx"), *sorted(folder.glob(f"{folder.name}-*.onnx"))]
    found = [each for each in [*models, folder.parent / f"{folder.name}.onnx"] if each.is_file()]
    return model_facts.read(found[0], weights=False) if found else None


def _with_goals(
    sensors: Sequence[ObservationSpec], width: int, units: int
) -> list[ObservationSpec]:
    widths = {
        i: units if len(s.shape) == 3 else s.size
        for i, s in enumerate(sensors)
        if len(s.shape) != 2
    }
    choices = (c for count in range(1, 5) for c in combinations(widths, count))
    fitting = [choice for choice in choices if sum(widths[i] for i in choice) == width]
    if len(fitting) != 1:
        raise CheckpointError(
            "The weights do not show which sensors are goal signals. Mark them among all the "
            "agent's sensors, as in --observations 8 2:goal."
        )
    return [replace(sensor, goal=i in fitting[0]) for i, sensor in enumerate(sensors)]
