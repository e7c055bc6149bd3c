"""`tiltyard check`: describes a file or a run's folder, and raises an error if it is unusable.

The libraries for models and checkpoints are imported only for those, so that checking a
configuration is quick.
"""

import logging
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from tiltyard.config import document
from tiltyard.config.legacy import upgrade
from tiltyard.config.load import load
from tiltyard.config.parameters import Lesson
from tiltyard.config.run import RunOptions
from tiltyard.core import limits
from tiltyard.core.errors import CheckpointError, ConfigError, DamagedError, TiltyardError, listing
from tiltyard.core.specs import BehaviorSpec

log = logging.getLogger(__name__)

Facts = dict[str, Any]

# ONNX operators that Unity cannot run at all, and those that only its older engine lacks.
_NOT_IN_UNITY = {"GRU", "RNN", "If", "Loop", "Scan", "GroupNormalization"}
_NOT_IN_BARRACUDA = {
    "LayerNormalization",
    "Einsum",
    "CumSum",
    "GatherElements",
    "GreaterOrEqual",
    "IsNaN",
    "Mish",
    "HardSwish",
}


def inspect(path: Path) -> Facts:
    """What `--json` prints about the file or folder, apart from warnings and errors."""
    if path.is_dir():
        return _folder(path)
    match path.suffix.lower():
        case ".demo" | ".npz":
            return _demonstration(path)
        case ".onnx":
            return _model(path)
        case ".pt" | ".safetensors":
            return _checkpoint(path)
        case ".nn" | ".bytes" | ".sentis":
            raise ConfigError(
                f"{path} is in a format of Unity's own. Check the .onnx file that it was made from."
            )
    match upgrade.kind_of(document.read(path)):
        case "curriculum":
            return _parameters("curriculum", load(None, {"curriculum": path}))
        case "samplers":
            return _parameters("samplers", load(None, {"sampler": path}))
    return _configuration(load(path, {}))


def _folder(path: Path) -> Facts:
    if _is_a_run(path):
        return _run(path)
    if upgrade.curriculum_files(path) and path.name != "run_logs":
        return _parameters("curriculum", load(None, {"curriculum": path}))
    runs = [str(each) for each in [path.parent, *sorted(path.glob("*/"))] if _is_a_run(each)]
    advice = f"Check one of these runs: {listing(runs[:20])}." if runs else "Name a file in it."
    raise ConfigError(f"{path} is neither a run's folder nor a folder of curricula. {advice}")


def _is_a_run(path: Path) -> bool:
    return (path / "run_logs").is_dir() or (path / "configuration.yaml").is_file()


def _run(path: Path) -> Facts:
    from tiltyard.checkpoints.status import Status

    config = path / "configuration.yaml"
    options = load(config if config.is_file() else None, {})
    status_file = path / "run_logs/training_status.json"
    status = Status(status_file, resume=True)
    if status.damaged:
        log.warning("%s is damaged.", status_file)
    behaviors = {}
    for folder in sorted(path.glob("*/")):
        if facts := _checkpoints(folder):
            behaviors[folder.name] = facts
            if settings := options.behaviors.get(folder.name) or options.default_settings:
                facts.setdefault("trainer_type", settings.trainer_type)
                facts["max_steps"] = None if settings.ends_by_itself else settings.max_steps
    if not behaviors:
        raise CheckpointError(f"{path} holds no checkpoint to resume or export.")
    return {
        "kind": "run",
        "behaviors": behaviors,
        "models": [model.name for model in sorted(path.glob("[!.]*.onnx"))],
        "current_lessons": status.lessons,
        "game": options.env_settings.env_path,
    }


def _checkpoints(behavior_folder: Path) -> Facts:
    """Describes the newest usable one. Those of ML-Agents are not read, as that needs PyTorch."""
    from tiltyard.checkpoints import checkpoint, folder

    ours = folder.checkpoints(behavior_folder)
    for path in reversed(ours):
        try:
            stored = checkpoint.read(path)
        except DamagedError as error:
            if path == ours[0]:
                raise
            log.warning("%s A resume goes back to the checkpoint before it.", error)
            continue
        return {
            "written_by": _written_by(stored.header),
            "trainer_type": stored.settings.trainer_type if stored.settings else None,
            "step": stored.step,
            "checkpoint": path.name,
            "checkpoints": len(ours),
        }
    theirs = folder.newest_first(behavior_folder)
    if not theirs:
        return {}
    numbered = [path for path in theirs if path.name != "checkpoint.pt"]
    return {
        "written_by": "mlagents",
        "step": int(numbered[0].stem.rpartition("-")[2]) if numbered else None,
        "checkpoint": (numbered or theirs)[0].name,
        "checkpoints": len(numbered) or 1,
    }


def _parameters(kind: str, options: RunOptions) -> Facts:
    return {
        "kind": kind,
        "lessons": _lesson_counts(options),
        "parameters": {
            name: {lesson.name: _lesson(lesson) for lesson in parameter.curriculum}
            for name, parameter in (options.environment_parameters or {}).items()
        },
    }


def _lesson_counts(options: RunOptions) -> dict[str, int]:
    parameters = options.environment_parameters or {}
    return {name: len(parameter.curriculum) for name, parameter in parameters.items()}


def _lesson(lesson: Lesson) -> str:
    text = ", ".join(f"{number:g}" for number in lesson.value.sampler_parameters.numbers)
    if lesson.value.sampler_type != "constant":
        text = f"{lesson.value.sampler_type}({text})"
    if end := lesson.completion_criteria:
        text += f" until the {end.measure} of '{end.behavior}' exceeds {end.threshold:g}"
    return text


def _configuration(options: RunOptions) -> Facts:
    from tiltyard.envs import schemes
    from tiltyard.envs.unity.player import find_player
    from tiltyard.training import demos

    behaviors = {}
    for name, each in {"default_settings": options.default_settings, **options.behaviors}.items():
        if not each:
            continue
        for section in each.demos.values():
            try:
                demos.find(section.demo_path)
            except ConfigError as error:
                log.warning("%s", error)
        behaviors[name] = {
            "trainer_type": None if each.unsupported_trainer else each.trainer_type,
            "unsupported_trainer": each.unsupported_trainer or None,
            "max_steps": None if each.ends_by_itself else each.max_steps,
            "reward_signals": list(each.reward_signals.active),
            "memory_size": each.network_settings.memory_size,
            "self_play": bool(each.self_play),
            "behavioral_cloning": bool(each.behavioral_cloning),
        }
    game = options.env_settings.env_path
    if game and isinstance(schemes.parse(game), schemes.Build) and not find_player(game):
        log.warning("There is no player at %s.", game)
    return {
        "kind": "configuration",
        "behaviors": behaviors,
        "lessons": _lesson_counts(options),
        "game": game,
    }


def _demonstration(path: Path) -> Facts:
    from tiltyard.wire import demo_data

    demo = demo_data.read(path)
    returns = [float(demo.rewards[rows][1:].sum()) for rows in demo.episodes]
    return {
        "kind": "demonstration",
        "name": demo.name,
        "behavior": demo.behavior,
        "records": len(demo.rewards),
        "episodes": len(returns),
        "mean_return": fmean(returns),
        **_shapes(demo._spec),
    }


def _model(path: Path) -> Facts:
    from tiltyard.game.models import model_facts
    from tiltyard.game.models.runner import ModelRunner

    facts = model_facts.read(path)
    spec = BehaviorSpec(tuple(facts.sensors), facts.actions)
    limits.check_spec(path.name, spec)
    if facts.version is None or not facts.actions.columns:
        raise TiltyardError(
            f"{path} does not state its version and actions, so it was not made for ML-Agents."
        )
    if facts.version == 2 and facts.memory_size:
        log.warning("A model of version 2 with memory loads only in com.unity.ml-agents 1.x.")
    if unsupported := facts.operators & _NOT_IN_UNITY:
        raise TiltyardError(f"{path} uses {listing(sorted(unsupported))}, which Unity cannot run.")
    if unsupported := facts.operators & _NOT_IN_BARRACUDA:
        log.warning("%s need com.unity.ml-agents 3.0 or later.", listing(sorted(unsupported)))
    ModelRunner(path, "an agent with the model's own shapes", spec, deterministic=False, seed=0)
    engine = "Barracuda" if facts.for_barracuda else "Sentis"
    return {
        "kind": "model",
        "producer": facts.producer,
        "opset": facts.opset,
        "version": facts.version,
        **_shapes(spec),
        "memory_size": facts.memory_size,
        "deterministic": any(name.startswith("deterministic_") for name in facts.outputs),
        "engine": engine if any(len(sensor.shape) == 2 for sensor in facts.sensors) else "any",
    }


def _checkpoint(path: Path) -> Facts:
    from tiltyard.checkpoints import checkpoint

    stored = checkpoint.read(path)
    actor = [array for name, array in stored.tensors.items() if name.startswith("networks.actor.")]
    return {
        "kind": "checkpoint",
        "written_by": _written_by(stored.header),
        "step": stored.step,
        "actor_weights": sum(array.size for array in actor),
    }


def _written_by(header: Mapping[str, Any]) -> str:
    return f"tiltyard {header.get('tiltyard_version')}" if header else "mlagents"


def _shapes(spec: BehaviorSpec) -> Facts:
    return {
        "observations": [list(sensor.shape) for sensor in spec.observations],
        "continuous_actions": spec.actions.continuous,
        "discrete_branches": list(spec.actions.branches),
    }
