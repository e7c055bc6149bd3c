"""The copy of a run that is uploaded.

Models, checkpoints and statistics all hold paths or the name of this machine. So they are written
anew, and whatever is not named here stays behind.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import yaml
from google.protobuf.message import Message

from tiltyard.checkpoints import checkpoint, folder
from tiltyard.checkpoints.snapshots import TEACHER
from tiltyard.config import document
from tiltyard.core import files
from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import SPACES_KEY
from tiltyard.game.models import model_file
from tiltyard.metrics import history, tensorboard
from tiltyard.tools.hub import card, settings


def write(run: Path, configuration: str, repo_id: str, target: Path) -> None:
    """For each behavior: its models, its newest checkpoint and its curves."""
    homes = [home for home in sorted(run.glob("*/")) if _model(run, home.name)]
    if not (homes and (run / configuration).is_file()):
        raise ConfigError(
            f"{run.absolute()} is not the folder of a finished run: it needs {configuration}, and "
            "a model beside the folder of a behavior. Give --local-dir results/RUN_ID."
        )
    tree = settings.without_paths(document.read(run / configuration))
    settings.write(target / "configuration.yaml", tree, like=run / configuration)
    text = document.as_yaml(tree)
    files.write(target / "config.json", json.dumps(yaml.safe_load(text), default=str).encode())
    curves = history.read(run).curves
    for home in homes:
        for model in filter(None, [_model(run, home.name), _model(run, f"{home.name}-best")]):
            files.write(target / model.name, _without_notes(model_file.load(model)))
        for path in folder.newest_first(home)[:1]:
            _copy_checkpoint(path, target / home.name / path.name)
        if own := curves.get(home.name):
            tensorboard.write_curves(target / home.name / "events.out.tfevents.0.hub", own)
    by_behavior = {home.name: curves.get(home.name, {}) for home in homes}
    for name, rewards in history.checkpoint_rewards(run):  # a short run has no summary
        if rewards and name in by_behavior:
            by_behavior[name] |= {history.CHECKPOINT_REWARD: rewards}
    files.write(target / "README.md", card.text(repo_id, by_behavior, text).encode())


def _model(run: Path, name: str) -> Path | None:
    path = run / f"{name}.onnx"
    return path if path.is_file() else None


def _without_notes(model: onnx.ModelProto) -> bytes:
    spaces = [entry for entry in model.metadata_props if entry.key == SPACES_KEY]
    _clear_notes(model)
    model.metadata_props.extend(spaces)
    data: bytes = model.SerializeToString()
    return data


def _clear_notes(message: Any) -> None:
    """PyTorch's exporter writes the source file of each operator there."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                _clear_notes(part)


def _copy_checkpoint(path: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    if path.suffix == ".pt":  # it holds only tensors
        shutil.copyfile(path, target)
        return
    stored = checkpoint.read(path)
    header = document.without(stored.header, {"crc32", "format_version", "tiltyard_version"})
    header["settings"] = settings.without_paths(header["settings"])
    tensors = dict(stored.tensors)
    if TEACHER in tensors:
        teacher = onnx.load_from_string(tensors[TEACHER].tobytes())
        tensors[TEACHER] = np.frombuffer(_without_notes(teacher), np.uint8)
    checkpoint.write(target, tensors, stored.step, header)
