"""What a configuration, demonstration, model or checkpoint holds. Problems are raised."""

import logging
from pathlib import Path
from typing import Any

from tiltyard.core import limits
from tiltyard.core.errors import ConfigError, TiltyardError, listing
from tiltyard.core.specs import BehaviorSpec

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
    return {"kind": "configuration"} | _configuration(path)


def _configuration(path: Path) -> Findings:
    from tiltyard.config.load import load
    from tiltyard.envs.player import find_player
    from tiltyard.run import demos, sources

    options = load(path, {})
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
                "trainer_type": each.trainer_type,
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
    from tiltyard.game import model_facts
    from tiltyard.game.model import ModelRunner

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
    from tiltyard.run import checkpoint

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
