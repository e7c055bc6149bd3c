"""Configurations of earlier releases, in today's form. Keys are moved, and keep their lines."""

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
from tiltyard.config.document import Key, where
from tiltyard.config.run import RunOptions
from tiltyard.config.trainers import TRAINERS
from tiltyard.core.errors import ConfigError

log = logging.getLogger(__name__)

Tree = dict[str, Any]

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
_CRITERIA = ("measure", "min_lesson_length", "signal_smoothing")
_UNSUPPORTED = "unsupported_trainer"
_RESAMPLING = "resampling-interval"  # games now draw by themselves


def kind_of(written: Tree) -> Literal["curriculum", "samplers", "flat", "configuration"]:
    """What a file holds. `flat` is a configuration of a release up to 0.16."""
    if written.keys() & RunOptions.model_fields.keys():
        return "configuration"
    sections = [each for each in written.values() if isinstance(each, Mapping)]
    if any("thresholds" in section for section in [written, *sections]):
        return "curriculum"
    if _RESAMPLING in written or any("sampler-type" in section for section in sections):
        return "samplers"
    for section in sections:
        if section.keys() & _FLAT and not section.keys() & {"trainer_type", "hyperparameters"}:
            return "flat"
    return "configuration"


def modernise(written: Tree) -> Tree:
    """Any configuration, curriculum file or sampler file. One of today comes back as it is."""
    match kind_of(written):
        case "curriculum" if "thresholds" in written:
            raise ConfigError(
                f"{where(_key(written, 'thresholds'))}: this is a curriculum. Give it with "
                "--curriculum, beside the trainer's configuration."
            )
        case "curriculum":
            return with_parameters({}, _curricula_of_a_file(written))
        case "samplers":
            return with_parameters({}, samplers(written))
        case "flat":
            return _from_flat(written)
    for key, section in written.items():
        if (
            key not in RunOptions.model_fields
            and isinstance(section, Mapping)
            and "trainer_type" in section
        ):
            raise ConfigError(f"{where(key)}: '{key}' belongs under `behaviors:`. Indent it there.")
    return _from_inline(written)


def with_parameters(written: Tree, parameters: Tree) -> Tree:
    if not parameters:
        return written
    return written | {
        "environment_parameters": _section(written, "environment_parameters") | parameters
    }


def read_curricula(path: Path, first_lesson: int = 0) -> Tree:
    """A file by behavior; or up to 0.13 a JSON file named after its brain, or a folder of those."""
    by_behavior: Tree = {}
    for file in curriculum_files(path) if path.is_dir() else [path]:
        content = document.read(file)
        by_behavior |= (
            {Key.at(file.stem, str(file)): content} if "thresholds" in content else content
        )
    if not by_behavior:
        raise ConfigError(f"{path} holds no curriculum.")
    return _curricula_of_a_file(by_behavior, first_lesson)


def curriculum_files(folder: Path) -> list[Path]:
    """Without the hidden files that macOS puts beside them."""
    return [path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() == ".json"]


def _curricula_of_a_file(by_behavior: Tree, first_lesson: int = 0) -> Tree:
    """In a file of its own `measure` never had a default, and thresholds mean nothing without."""
    parameters = curricula(by_behavior, first_lesson)
    for behavior, plan in by_behavior.items():
        if plan.get("measure") is None:
            raise ConfigError(
                f"{where(behavior)}: a curriculum needs `measure`, which is progress or reward."
            )
    return parameters


def curricula(by_behavior: Tree, first_lesson: int = 0) -> Tree:
    parameters: Tree = {}
    for behavior in by_behavior:
        plan = _section(by_behavior, behavior)
        if not isinstance(thresholds := plan.get("thresholds"), list) or not plan.get("parameters"):
            raise ConfigError(
                f"{where(behavior)}: a curriculum needs `thresholds: [...]` and `parameters`."
            )
        if None in thresholds:
            raise ConfigError(f"{where(behavior)}: one of the thresholds is empty.")
        for key in plan:
            if key not in (*_CRITERIA, "thresholds", "parameters"):
                log.warning("%s: ignoring the unknown key '%s'.", where(key), key)
        common = {key: value for key, value in plan.items() if key in _CRITERIA}
        threshold_key = Key.at("threshold", where(_key(plan, "thresholds")))
        for name, values in _section(plan, "parameters").items():
            if not isinstance(values, list) or len(values) != len(thresholds) + 1:
                raise ConfigError(
                    f"{where(name)}: '{name}' needs {len(thresholds) + 1} values, one more than "
                    "there are thresholds."
                )
            lessons = [
                {Key.at("name", where(name)): f"Lesson{i}", "value": value}
                for i, value in enumerate(values)
            ]
            for lesson, threshold in zip(lessons, thresholds, strict=False):
                lesson["completion_criteria"] = {
                    "behavior": behavior,
                    **common,
                    threshold_key: threshold,
                }
            parameters[name] = {"curriculum": lessons[min(first_lesson, len(thresholds)) :]}
    return parameters


def samplers(by_parameter: Tree) -> Tree:
    parameters = {}
    for name in [name for name in by_parameter if name != _RESAMPLING]:
        given = _section(by_parameter, name)
        if kind := given.pop("sampler-type", None):
            given = {"sampler_type": str(kind).replace("_", ""), "sampler_parameters": given}
        parameters[name] = given
    return parameters


def _from_inline(written: Tree) -> Tree:
    """0.17 and 0.18 had today's behaviors, with the old curricula and samplers beside them."""
    result = dict(written)
    plans, drawn = _section(result, "curriculum"), _section(result, "parameter_randomization")
    for key in ("curriculum", "parameter_randomization"):
        result.pop(key, None)
    behaviors = result.get("behaviors")
    for name, behavior in behaviors.items() if isinstance(behaviors, Mapping) else ():
        if isinstance(behavior, Mapping) and behavior.keys() & {"curriculum", *_UNUSED}:
            plans |= {name: behavior["curriculum"]} if behavior.get("curriculum") else {}
            kept = {k: v for k, v in behavior.items() if k != "curriculum" and k not in _UNUSED}
            result["behaviors"] = result["behaviors"] | {name: kept}
    for section, gone in [
        ("checkpoint_settings", {"save_freq", "keep_checkpoints", "lesson"}),
        ("engine_settings", {"cpu"}),
    ]:
        if isinstance(given := result.get(section), Mapping) and given.keys() & gone:
            log.warning(
                "%s: ignoring %s, which this section no longer has.",
                where(section),
                ", ".join(sorted(given.keys() & gone)),
            )
            result[section] = {key: value for key, value in given.items() if key not in gone}
    return with_parameters(result, curricula(plans) | samplers(drawn))


def _from_flat(written: Tree) -> Tree:
    """Up to 0.16: `default` and the behaviors at the top, with flat keys, merged shallowly."""
    base = _section(written, "default")
    defaults = _behavior(base) if "default" in written else {}
    behaviors = {}
    for name in [name for name in written if name != "default"]:
        target, seen = name, {name}
        while isinstance(alias := written[target], str):
            if alias not in written or alias in seen:
                raise ConfigError(
                    f"{where(name)}: '{name}' stands for '{alias}', which has no settings."
                )
            target, seen = alias, seen | {alias}
        given = _section(written, target)
        # With `base | given` a key that both have would keep the line of `default`.
        own = _behavior({key: value for key, value in base.items() if key not in given} | given)
        if _UNSUPPORTED in own:
            behaviors[name] = own
            continue
        if _UNSUPPORTED in defaults:
            own[_UNSUPPORTED] = ""  # None would be left out of a saved file, and then inherited
        # Today's merge is deep, so what was replaced as a whole must now be turned off.
        for signal in (
            _section(defaults, "reward_signals").keys() - _section(own, "reward_signals").keys()
        ):
            own["reward_signals"] = _section(own, "reward_signals") | {signal: {"strength": 0}}
        if "memory" in _section(defaults, "network_settings"):
            own.setdefault("network_settings", {}).setdefault("memory", None)
        behaviors[name] = (
            _unlike(own, defaults) if own["trainer_type"] == defaults.get("trainer_type") else own
        )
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


def _behavior(flat: Tree) -> Tree:
    flat, trainer = dict(flat), flat.get("trainer") or "ppo"
    if trainer not in ("ppo", "sac"):
        return {_UNSUPPORTED: f"{trainer} ({where(_key(flat, 'trainer'))})"}
    flat.pop("trainer", None)
    _gather_signals(flat)
    if "pretraining" in flat:
        flat["behavioral_cloning"] = flat.pop("pretraining")
    interval, updates = (_number(flat, key) for key in ("train_interval", "num_update"))
    if interval or updates:
        flat.setdefault("steps_per_update", (interval or 1) / (updates or 1))
    if flat.get("self_play"):
        play = {"swap_steps": 20000} | _section(flat, "self_play")
        if ratio := play.pop("play_against_current_self_ratio", None):
            play["play_against_latest_model_ratio"] = ratio
        flat["self_play"] = play
    remembers = str(flat.pop("use_recurrent", "")).lower() in ("true", "yes", "on")

    result: Tree = {"trainer_type": trainer}
    for key, value in flat.items():
        if key in TRAINERS[trainer].hyperparameters.model_fields:
            result.setdefault("hyperparameters", {})[key] = value
        elif key in NetworkSettings.model_fields:
            result.setdefault("network_settings", {})[key] = value
        elif key in MemorySettings.model_fields and remembers:
            result.setdefault("network_settings", {}).setdefault("memory", {})[key] = value
        elif key in BehaviorSettings.model_fields:
            result[key] = value
        elif key not in {*_ANY_TRAINER, *_UNUSED, *MemorySettings.model_fields}:
            log.warning("%s: ignoring the unknown key '%s'.", where(key), key)
    if remembers:
        result.setdefault("network_settings", {}).setdefault("memory", {})
    return result


def _gather_signals(flat: Tree) -> None:
    """Up to 0.8 there was one gamma, and curiosity was a switch."""
    gamma = {"gamma": flat.pop("gamma")} if "gamma" in flat else {}
    curiosity = {
        "strength": flat.pop("curiosity_strength", 0.01),
        "encoding_size": flat.pop("curiosity_enc_size", 128),
    }
    curious = str(flat.pop("use_curiosity", "")).lower() in ("true", "yes", "on")
    if gamma or curious:
        flat.setdefault(
            "reward_signals",
            {"extrinsic": gamma} | ({"curiosity": gamma | curiosity} if curious else {}),
        )
    if (
        isinstance(signals := flat.get("reward_signals"), Mapping)
        and "reward_signal_num_update" in signals
    ):
        flat["reward_signals"] = {
            k: v for k, v in signals.items() if k != "reward_signal_num_update"
        }


def _unlike(own: Tree, defaults: Tree) -> Tree:
    result = {}
    for key, value in own.items():
        if key not in defaults or value != defaults[key]:
            nested = key in ("hyperparameters", "network_settings") and key in defaults
            result[key] = _unlike(value, defaults[key]) if nested else value
    return result


def _number(flat: Tree, name: str) -> float | None:
    key = next((key for key in flat if key == name), None)
    try:
        return None if key is None else float(flat.pop(key))
    except (TypeError, ValueError):
        raise ConfigError(f"{where(key)}: '{key}' should be a number.") from None


def _key(parent: Mapping[str, Any], name: str) -> str:
    """The key as it was read, which knows its line."""
    return next(key for key in parent if key == name)


def _section(parent: Mapping[str, Any], name: str) -> Tree:
    if not isinstance(value := parent.get(name) or {}, Mapping):
        key = _key(parent, name)
        raise ConfigError(
            f"{where(key)}: '{key}' should be a section: indented lines of `key: value`."
        )
    return dict(value)
