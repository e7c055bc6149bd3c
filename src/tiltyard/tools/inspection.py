"""What a file or a run's folder holds. Problems are raised."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tiltyard.core import limits
from tiltyard.core.errors import CheckpointError, ConfigError, DamagedError, TiltyardError, listing
from tiltyard.core.specs import BehaviorSpec

if TYPE_CHECKING:
    from tiltyard.config.parameters import Lesson
    from tiltyard.config.run import RunOptions

log = logging.getLogger(__name__)

Findings = dict[str, Any]

_IN_NO_ENGINE = {"GRU", "RNN", "If", "Loop", "Scan", "GroupNormalization"}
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


def inspect(path: Path) -> Findings:
    """Each kind loads its own libraries, so that checking a configuration is quick."""
    if path.is_dir():
        return _folder(path)
    match path.suffix.lower():
        case ".demo" | ".npz":
            return {"kind": "demonstration"} | _demonstration(path)
        case ".onnx":
            return {"kind": "model"} | _model(path)
        case ".pt" | ".safetensors":
            return {"kind": "checkpoint"} | _checkpoint(path)
        case ".nn" | ".bytes" | ".sentis":
            raise ConfigError(
                f"{path} is in a format of Unity's own. Check the .onnx file that it was made from."
            )
    return _settings(path)


def _settings(path: Path) -> Findings:
    from tiltyard.config import document
    from tiltyard.config.legacy import upgrade
    from tiltyard.config.load import load

    written = document.read(path)
    match upgrade.kind_of(written):
        case "curriculum":
            return {"kind": "curriculum"} | _parameters(load(None, {"curriculum": path}))
        case "samplers":
            return {"kind": "samplers"} | _parameters(load(None, {"sampler": path}))
    return {"kind": "configuration"} | _configuration(load(path, {}))


def _folder(path: Path) -> Findings:
    from tiltyard.config.legacy import upgrade
    from tiltyard.config.load import load

    if _is_a_run(path):
        return {"kind": "run"} | _run(path)
    if upgrade.curriculum_files(path) and path.name != "run_logs":
        return {"kind": "curriculum"} | _parameters(load(None, {"curriculum": path}))
    runs = [str(each) for each in [path.parent, *sorted(path.glob("*/"))] if _is_a_run(each)]
    advice = f"Check one of these runs: {listing(runs[:20])}." if runs else "Name a file in it."
    raise ConfigError(f"{path} is neither a run's folder nor a folder of curricula. {advice}")


def _is_a_run(path: Path) -> bool:
    return (path / "run_logs").is_dir() or (path / "configuration.yaml").is_file()


def _run(path: Path) -> Findings:
    from tiltyard.checkpoints.status import Status
    from tiltyard.config.load import load

    record, status_file = path / "configuration.yaml", path / "run_logs/training_status.json"
    options = load(record if record.is_file() else None, {})
    status = Status(status_file, resume=True)
    if status.damaged:
        log.warning("%s is damaged.", status_file)
    saves = {home.name: _saves(home) for home in sorted(path.glob("*/"))}
    behaviors = {name: found for name, found in saves.items() if found}
    if not behaviors:
        raise CheckpointError(f"{path} holds no checkpoint to resume or export.")
    for name, found in behaviors.items():
        settings = options.behaviors.get(name) or options.default_settings
        if settings:
            found.setdefault("trainer_type", settings.trainer_type)
            found["max_steps"] = settings.max_steps
    return {
        "behaviors": behaviors,
        "models": [model.name for model in sorted(path.glob("[!.]*.onnx"))],
        "current_lessons": status.lessons,
        "game": options.env_settings.env_path,
    }


def _saves(home: Path) -> Findings:
    """Of one behavior. Those of ML-Agents are only listed, as reading them needs PyTorch."""
    from tiltyard.checkpoints import checkpoint, folder

    ours = folder.checkpoints(home)
    for path in reversed(ours):
        try:
            stored = checkpoint.read(path)
        except DamagedError as error:
            if path == ours[0]:
                raise
            log.warning("%s A resume goes back to the checkpoint before it.", error)
            continue
        return {
            "written_by": f"tiltyard {stored.header.get('tiltyard_version')}",
            "trainer_type": stored.settings.trainer_type if stored.settings else None,
            "step": stored.step,
            "checkpoint": path.name,
            "checkpoints": len(ours),
        }
    if not (theirs := folder.newest_first(home)):
        return {}
    numbered = [path for path in theirs if path.name != "checkpoint.pt"]
    return {
        "written_by": "mlagents",
        "step": int(numbered[0].stem.rpartition("-")[2]) if numbered else None,
        "checkpoint": (numbered or theirs)[0].name,
        "checkpoints": len(numbered) or 1,
    }


def _parameters(options: "RunOptions") -> Findings:
    parameters = options.environment_parameters or {}
    return {
        "lessons": {name: len(parameter.curriculum) for name, parameter in parameters.items()},
        "parameters": {
            name: {lesson.name: _lesson(lesson) for lesson in parameter.curriculum}
            for name, parameter in parameters.items()
        },
    }


def _lesson(lesson: "Lesson") -> str:
    numbers = ", ".join(f"{number:g}" for number in lesson.value.sampler_parameters.numbers)
    kind, end = lesson.value.sampler_type, lesson.completion_criteria
    value = numbers if kind == "constant" else f"{kind}({numbers})"
    if not end:
        return value
    return f"{value} until the {end.measure} of '{end.behavior}' exceeds {end.threshold:g}"


def _configuration(options: "RunOptions") -> Findings:
    from tiltyard.envs import sources
    from tiltyard.envs.unity.player import find_player
    from tiltyard.training import demos

    behaviors = {"default_settings": options.default_settings} | options.behaviors
    for section in (s for each in behaviors.values() if each for s in each.demos.values()):
        try:
            demos.find(section.demo_path)
        except ConfigError as error:
            log.warning("%s", error)
    game = options.env_settings.env_path
    if game and not (sources.is_python(game) or find_player(game)):
        log.warning("There is no player at %s.", game)
    parameters = options.environment_parameters or {}
    return {
        "behaviors": {
            name: {
                "trainer_type": None if each.unsupported_trainer else each.trainer_type,
                "unsupported_trainer": each.unsupported_trainer or None,
                "max_steps": each.max_steps,
                "reward_signals": list(each.reward_signals.active),
                "memory_size": each.network_settings.memory_size,
                "self_play": bool(each.self_play),
                "behavioral_cloning": bool(each.behavioral_cloning),
            }
            for name, each in behaviors.items()
            if each
        },
        "lessons": {name: len(parameter.curriculum) for name, parameter in parameters.items()},
        "game": game,
    }


def _demonstration(path: Path) -> Findings:
    from tiltyard.wire import demo_data

    demo = demo_data.read(path)
    returns = [float(demo.rewards[rows][1:].sum()) for rows in demo.episodes]
    return {
        "name": demo.name,
        "behavior": demo.behavior,
        "records": len(demo.rewards),
        "episodes": len(returns),
        "mean_return": sum(returns) / len(returns),
        **_shapes(demo._spec),
    }


def _model(path: Path) -> Findings:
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
    if absent := facts.operators & _IN_NO_ENGINE:
        raise TiltyardError(f"{path} uses {listing(sorted(absent))}, which Unity cannot run.")
    if absent := facts.operators & _NOT_IN_BARRACUDA:
        log.warning("%s need com.unity.ml-agents 3.0 or later.", listing(sorted(absent)))
    ModelRunner(path, "an agent with the model's own shapes", spec, deterministic=False, seed=0)
    engine = "Barracuda" if facts.for_barracuda else "Sentis"
    return {
        "producer": facts.producer,
        "opset": facts.opset,
        "version": facts.version,
        **_shapes(spec),
        "memory_size": facts.memory_size,
        "deterministic": any(name.startswith("deterministic_") for name in facts.outputs),
        "engine": engine if any(len(sensor.shape) == 2 for sensor in facts.sensors) else "any",
    }


def _checkpoint(path: Path) -> Findings:
    from tiltyard.checkpoints import checkpoint

    stored = checkpoint.read(path)
    actor = [
        tensor.size for name, tensor in stored.tensors.items() if name.startswith("networks.actor.")
    ]
    return {
        "written_by": f"tiltyard {stored.header.get('tiltyard_version')}"
        if stored.header
        else "mlagents",
        "step": stored.step,
        "actor_weights": sum(actor),
    }


def _shapes(spec: BehaviorSpec) -> Findings:
    return {
        "observations": [list(sensor.shape) for sensor in spec.observations],
        "continuous_actions": spec.actions.continuous,
        "discrete_branches": list(spec.actions.branches),
    }
