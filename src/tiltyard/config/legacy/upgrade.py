"""Turns the files of earlier ML-Agents releases into today's form. Moved keys keep their lines."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from tiltyard.config import document
from tiltyard.config.behavior import (
    TRAINER_ADVICE,
    BehaviorSettings,
    MemorySettings,
    NetworkSettings,
)
from tiltyard.config.document import Key, Tree, overlay, where, where_in, without
from tiltyard.config.run import RunOptions
from tiltyard.config.trainers import TRAINERS
from tiltyard.core.errors import ConfigError

log = logging.getLogger(__name__)

_ANY_TRAINER = {key for each in TRAINERS.values() for key in each.hyperparameters.model_fields}
_FLAT = _ANY_TRAINER | {
    "trainer",
    "use_recurrent",
    "hidden_units",
    "max_steps",
    "time_horizon",
    "normalize",
    "num_layers",
}
_UNUSED = {
    "summary_path",
    "model_path",
    "output_path",
    "graph_scope",
    "brain_to_imitate",
    "batches_per_epoch",
}
_REMOVED_KEYS = {
    "checkpoint_settings": {"save_freq", "keep_checkpoints", "lesson"},
    "engine_settings": {"cpu"},
}
_CRITERIA = ("measure", "min_lesson_length", "signal_smoothing")
_UNSUPPORTED = "unsupported_trainer"
_RESAMPLING = "resampling-interval"  # games now draw by themselves


def kind_of(tree: Tree) -> Literal["curriculum", "samplers", "flat", "configuration"]:
    """What a file holds. `flat` is a configuration of a release up to 0.16."""
    if tree.keys() & RunOptions.model_fields.keys():
        return "configuration"
    sections = [each for each in tree.values() if isinstance(each, Mapping)]
    if any("thresholds" in section for section in [tree, *sections]):
        return "curriculum"
    if _RESAMPLING in tree or any("sampler-type" in section for section in sections):
        return "samplers"
    for section in sections:
        if section.keys() & _FLAT and not section.keys() & {"trainer_type", "hyperparameters"}:
            return "flat"
    return "configuration"


def modernise(tree: Tree) -> Tree:
    """Upgrade a configuration, a curriculum file or a sampler file. A current one is unchanged."""
    match kind_of(tree):
        case "curriculum" if "thresholds" in tree:
            raise ConfigError(
                f"{where_in(tree, 'thresholds')}: this is a curriculum. Give it with "
                "--curriculum, beside the trainer's configuration."
            )
        case "curriculum":
            return _with_parameters({}, _curricula_of_a_file(tree))
        case "samplers":
            return _with_parameters({}, _samplers(tree))
        case "flat":
            return _from_flat(tree)
    for key, section in tree.items():
        is_behavior = isinstance(section, Mapping) and "trainer_type" in section
        if is_behavior and key not in RunOptions.model_fields:
            raise ConfigError(f"{where(key)}: '{key}' belongs under `behaviors:`. Indent it there.")
    return _from_inline(tree)


def with_old_flags(tree: Tree, flags: Mapping[str, Any]) -> Tree:
    """Apply `--curriculum`, `--lesson`, `--sampler` and `--cpu`, from releases up to 0.16.

    A sampler replaces a curriculum of the same name.
    """
    lesson = str(flags.get("lesson", 0))
    if not lesson.isdecimal() or ("lesson" in flags and "curriculum" not in flags):
        raise ConfigError("--lesson takes the number of a lesson of --curriculum, from 0.")
    parameters: Tree = {}
    if "curriculum" in flags:
        parameters |= _read_curricula(Path(flags["curriculum"]), int(lesson))
    if "sampler" in flags:
        parameters |= _samplers(document.read(Path(flags["sampler"])))
    if flags.get("cpu"):
        tree = tree | {"torch_settings": {"device": "cpu"}}
    return _with_parameters(tree, parameters)


def _with_parameters(tree: Tree, parameters: Tree) -> Tree:
    """Add to the `environment_parameters` of `tree`."""
    if not parameters:
        return tree
    return tree | {"environment_parameters": _section(tree, "environment_parameters") | parameters}


def _read_curricula(path: Path, first_lesson: int = 0) -> Tree:
    """Read `--curriculum` as environment parameters.

    It is a file with a section for each behavior. Up to 0.13 it was a JSON file that is named after
    its brain, or a folder of those.
    """
    by_behavior: Tree = {}
    for file in curriculum_files(path) if path.is_dir() else [path]:
        content = document.read(file)
        by_behavior |= {Key(file.stem, str(file)): content} if "thresholds" in content else content
    if not by_behavior:
        raise ConfigError(f"{path} holds no curriculum.")
    return _curricula_of_a_file(by_behavior, first_lesson)


def curriculum_files(folder: Path) -> list[Path]:
    """The JSON files of a folder, without the hidden ones that macOS puts beside them."""
    return [path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() == ".json"]


def _curricula_of_a_file(by_behavior: Tree, first_lesson: int = 0) -> Tree:
    """In a file of its own `measure` never had a default, and thresholds mean nothing without."""
    parameters = _curricula(by_behavior, first_lesson)
    for behavior, curriculum in by_behavior.items():
        if curriculum.get("measure") is None:
            raise ConfigError(
                f"{where(behavior)}: a curriculum needs `measure`, which is progress or reward."
            )
    return parameters


def _curricula(by_behavior: Tree, first_lesson: int = 0) -> Tree:
    """An old curriculum belongs to a behavior. Today each parameter has its own lessons."""
    parameters: Tree = {}
    for behavior in by_behavior:
        curriculum = _section(by_behavior, behavior)
        thresholds = curriculum.get("thresholds")
        if not isinstance(thresholds, list) or not curriculum.get("parameters"):
            raise ConfigError(
                f"{where(behavior)}: a curriculum needs `thresholds: [...]` and `parameters`."
            )
        if None in thresholds:
            raise ConfigError(f"{where(behavior)}: one of the thresholds is empty.")
        for key in without(curriculum, (*_CRITERIA, "thresholds", "parameters")):
            log.warning("%s: ignoring the unknown key '%s'.", where(key), key)
        criteria = {"behavior": behavior} | {k: v for k, v in curriculum.items() if k in _CRITERIA}
        threshold_key = Key("threshold", where_in(curriculum, "thresholds"))
        for name, values in _section(curriculum, "parameters").items():
            if not isinstance(values, list) or len(values) != len(thresholds) + 1:
                raise ConfigError(
                    f"{where(name)}: '{name}' needs {len(thresholds) + 1} values, one more than "
                    "there are thresholds."
                )
            lessons = [
                {Key("name", where(name)): f"Lesson{i}", "value": value}
                for i, value in enumerate(values)
            ]
            for lesson, threshold in zip(lessons, thresholds, strict=False):
                lesson["completion_criteria"] = criteria | {threshold_key: threshold}
            parameters[name] = {"curriculum": lessons[min(first_lesson, len(thresholds)) :]}
    return parameters


def _samplers(by_parameter: Tree) -> Tree:
    """Turn the content of an old sampler file into environment parameters."""
    parameters = {}
    for name in without(by_parameter, [_RESAMPLING]):
        given = _section(by_parameter, name)
        if kind := given.pop("sampler-type", None):
            given = {"sampler_type": str(kind).replace("_", ""), "sampler_parameters": given}
        parameters[name] = given
    return parameters


def _from_inline(tree: Tree) -> Tree:
    """0.17 and 0.18 had today's behaviors, with the old curricula and samplers beside them."""
    curricula = _section(tree, "curriculum")
    randomization = _section(tree, "parameter_randomization")
    result = without(tree, ("curriculum", "parameter_randomization"))
    if isinstance(tree.get("behaviors"), Mapping):
        result["behaviors"] = dict(tree["behaviors"])
        for name, behavior in tree["behaviors"].items():
            if isinstance(behavior, Mapping):
                if behavior.get("curriculum"):
                    curricula[name] = behavior["curriculum"]
                result["behaviors"][name] = without(behavior, {"curriculum", *_UNUSED})
    for section, removed in _REMOVED_KEYS.items():
        given = result.get(section)
        if isinstance(given, Mapping) and given.keys() & removed:
            names = ", ".join(sorted(given.keys() & removed))
            log.warning("%s: ignoring %s, which this section no longer has.", where(section), names)
            result[section] = without(given, removed)
    return _with_parameters(result, _curricula(curricula) | _samplers(randomization))


def _from_flat(tree: Tree) -> Tree:
    """Up to 0.16: `default` and the behaviors at the top, with flat keys, merged shallowly."""
    base = _section(tree, "default")
    defaults = _flat_behavior(base) if "default" in tree else {}
    behaviors = {}
    for name in without(tree, ["default"]):
        target, seen = name, {name}
        while isinstance(alias := tree[target], str):
            if alias not in tree or alias in seen:
                raise ConfigError(
                    f"{where(name)}: '{name}' stands for '{alias}', which has no settings."
                )
            target, seen = alias, seen | {alias}
        given = _section(tree, target)
        own = _flat_behavior(overlay(base, given))
        if _UNSUPPORTED in own:
            behaviors[name] = own
            continue
        if _UNSUPPORTED in defaults:
            own[_UNSUPPORTED] = ""  # None would be left out of a saved file, and then inherited
        # Today's merge is deep, so what was replaced as a whole must now be turned off.
        inherited = _section(defaults, "reward_signals")
        for signal in without(inherited, _section(own, "reward_signals")):
            own["reward_signals"] = _section(own, "reward_signals") | {signal: {"strength": 0}}
        if "memory" in _section(defaults, "network_settings"):
            own.setdefault("network_settings", {}).setdefault("memory", None)
        same_trainer = own["trainer_type"] == defaults.get("trainer_type")
        behaviors[name] = _without_defaults(own, defaults) if same_trainer else own
    _report_unsupported({"default": defaults} | behaviors if defaults else behaviors)
    return {"default_settings": defaults or None, "behaviors": behaviors}


def _report_unsupported(sections: Tree) -> None:
    """The files that came with ML-Agents list many brains, of which a game has one or two."""
    trainers = {name: own[_UNSUPPORTED] for name, own in sections.items() if own.get(_UNSUPPORTED)}
    if len(trainers) == len(sections):
        first = next(iter(trainers.values()))
        raise ConfigError(f"The trainer is not supported: {first}. {TRAINER_ADVICE}")
    for name, trainer in trainers.items():
        log.warning(
            "The trainer of '%s' is not supported: %s. That matters only if the game uses it.",
            name,
            trainer,
        )


def _flat_behavior(flat: Tree) -> Tree:
    """Sort the flat keys of one behavior into today's sections."""
    trainer = flat.get("trainer") or "ppo"
    if trainer not in ("ppo", "sac"):
        return {_UNSUPPORTED: f"{trainer} ({where_in(flat, 'trainer')})"}
    flat = without(flat, ["trainer"])
    _upgrade_reward_signals(flat)
    if "pretraining" in flat:
        flat["behavioral_cloning"] = flat.pop("pretraining")
    interval, updates = (_pop_number(flat, key) for key in ("train_interval", "num_update"))
    if interval or updates:
        flat.setdefault("steps_per_update", (interval or 1) / (updates or 1))
    if flat.get("self_play"):
        play = {"swap_steps": 20000} | _section(flat, "self_play")
        if ratio := play.pop("play_against_current_self_ratio", None):
            play["play_against_latest_model_ratio"] = ratio
        flat["self_play"] = play
    recurrent = _pop_bool(flat, "use_recurrent")

    result: Tree = {"trainer_type": trainer}
    for key, value in flat.items():
        if key in TRAINERS[trainer].hyperparameters.model_fields:
            result.setdefault("hyperparameters", {})[key] = value
        elif key in NetworkSettings.model_fields:
            result.setdefault("network_settings", {})[key] = value
        elif key in MemorySettings.model_fields and recurrent:
            result.setdefault("network_settings", {}).setdefault("memory", {})[key] = value
        elif key in BehaviorSettings.model_fields:
            result[key] = value
        elif key not in {*_ANY_TRAINER, *_UNUSED, *MemorySettings.model_fields}:
            log.warning("%s: ignoring the unknown key '%s'.", where(key), key)
    if recurrent:
        result.setdefault("network_settings", {}).setdefault("memory", {})
    return result


def _upgrade_reward_signals(flat: Tree) -> None:
    """Up to 0.8 there was one gamma, and curiosity was a switch."""
    gamma = {"gamma": flat.pop("gamma")} if "gamma" in flat else {}
    curiosity = {
        "strength": flat.pop("curiosity_strength", 0.01),
        "encoding_size": flat.pop("curiosity_enc_size", 128),
    }
    curious = _pop_bool(flat, "use_curiosity")
    if curious:
        flat.setdefault("reward_signals", {"extrinsic": gamma, "curiosity": gamma | curiosity})
    elif gamma:
        flat.setdefault("reward_signals", {"extrinsic": gamma})
    if isinstance(flat.get("reward_signals"), Mapping):
        flat["reward_signals"] = without(flat["reward_signals"], ["reward_signal_num_update"])


def _without_defaults(own: Tree, defaults: Tree) -> Tree:
    result = {}
    for key, value in own.items():
        if key not in defaults or value != defaults[key]:
            nested = key in ("hyperparameters", "network_settings") and key in defaults
            result[key] = _without_defaults(value, defaults[key]) if nested else value
    return result


def _pop_bool(flat: Tree, name: str) -> bool:
    return str(flat.pop(name, "")).lower() in ("true", "yes", "on")


def _pop_number(flat: Tree, name: str) -> float | None:
    if name not in flat:
        return None
    line = where_in(flat, name)
    try:
        return float(flat.pop(name))
    except (TypeError, ValueError):
        raise ConfigError(f"{line}: '{name}' should be a number.") from None


def _section(parent: Tree, name: str) -> Tree:
    """A copy of the section `name`, which is empty if it is missing."""
    value = parent.get(name) or {}
    if not isinstance(value, Mapping):
        raise ConfigError(
            f"{where_in(parent, name)}: '{name}' should be a section: indented lines of "
            "`key: value`."
        )
    return dict(value)
