"""The model that teaches a behavior: one that the user names, or a network of another size."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tiltyard.checkpoints import checkpoint, exporting
from tiltyard.checkpoints.checkpoint import Checkpoint
from tiltyard.checkpoints.snapshots import TEACHER
from tiltyard.checkpoints.transfer.carry import carried
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.run import RunOptions
from tiltyard.core import names
from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Floats
from tiltyard.game.models import model_file
from tiltyard.game.models.runner import ModelRunner
from tiltyard.learn.agent_tracker import NO_ROW, Records
from tiltyard.nets.export import export
from tiltyard.nets.models import Actor, actor_normalizers

log = logging.getLogger(__name__)


class OnnxTeacher:
    """Says what a model would do in the agents' place. It follows each agent by its slot."""

    def __init__(self, path: Path, name: str, spec: BehaviorSpec, seed: int) -> None:
        self._runner = ModelRunner(path, f"'{name}'", spec, deterministic=False, seed=seed)
        self.model: bytes = model_file.load(path).SerializeToString()

    @classmethod
    def of(cls, model: bytes, name: str, spec: BehaviorSpec, seed: int) -> "OnnxTeacher":
        with TemporaryDirectory(prefix="tiltyard-") as scratch:
            path = Path(scratch, "teacher.onnx")
            path.write_bytes(model)
            return cls(path, name, spec, seed)

    def actions(self, records: Records) -> Floats:
        """A model with memory must see each agent's records one after the other."""
        result = np.zeros_like(records.choices.action)
        steps = records.steps._replace(agent=records.slot)
        self._runner.forget(records.slot[records.age == 0])
        waiting = ~records.ended
        while waiting.any():
            rows = waiting.copy()
            if self._runner.has_memory:
                rows &= (records.previous == NO_ROW) | ~waiting[records.previous]
            result[rows] = np.hstack(self._runner.decide(steps.only(rows)))
            waiting &= ~rows
        return result


def resumed_teacher(
    resumed: Checkpoint, name: str, spec: BehaviorSpec, seed: int
) -> OnnxTeacher | None:
    """A checkpoint holds the teacher for as long as it teaches."""
    model = resumed.tensors.get(TEACHER)
    if model is None or resumed.spec != spec:
        return None
    return OnnxTeacher.of(model.tobytes(), name, spec, seed)


def named_teacher(given: str, name: str, spec: BehaviorSpec, options: RunOptions) -> OnnxTeacher:
    """`given` is a model, a checkpoint, or the folder of a run, whose best model teaches."""
    path, seed = Path(given).expanduser(), options.env_settings.seed % 2**31
    if path.is_dir():
        stem = names.behavior_folder(path, name).name
        best = path / f"{stem}-best.onnx"
        path = best if best.exists() else path / f"{stem}.onnx"
    if not path.is_file():
        raise ConfigError(
            f"There is no teacher {path} for '{name}'. Give the path of an .onnx file, of a "
            "checkpoint, or of a run's folder."
        )
    log.info("'%s' first learns to copy %s.", name, path)
    if path.suffix.lower() in (".safetensors", ".pt"):
        model = exporting.model_of(path, spec.observations, options=options)
        return OnnxTeacher.of(model, name, spec, seed)
    return OnnxTeacher(path, name, spec, seed)


def teacher_of_another_size(
    stored: Checkpoint, name: str, spec: BehaviorSpec, settings: BehaviorSettings, seed: int
) -> OnnxTeacher:
    """The checkpoint's own network, carried into the game as it is now."""
    assert stored.settings
    changed = {"changed_observations": settings.changed_observations}
    earlier = stored.settings.model_copy(update=changed)
    rng = np.random.default_rng(seed)
    actor, normalizers = Actor(rng, spec, earlier), actor_normalizers(spec, earlier)
    template = {"networks": {"actor": actor}, "normalizers": normalizers}
    weights = checkpoint.actor_weights(
        carried(name, stored, spec, earlier, template), spec, earlier, rng
    )
    log.info(
        "'%s' has another network than %s, so it first learns to copy that.", name, stored.path
    )
    return OnnxTeacher.of(export(*weights, spec), name, spec, seed)
