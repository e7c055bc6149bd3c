"""Turns a configuration file and flags into `RunOptions`, and `RunOptions` back into YAML."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tiltyard.config import document, record
from tiltyard.config.document import Tree
from tiltyard.config.flags import FLAGS, spelling
from tiltyard.config.legacy import upgrade
from tiltyard.config.overrides import (
    DEFAULT_TRAINER,
    flag_sections,
    with_behavior_flags,
    without_max_steps,
)
from tiltyard.config.run import RunOptions
from tiltyard.config.section import merge
from tiltyard.config.trainers import TRAINERS
from tiltyard.core.errors import ConfigError

log = logging.getLogger(__name__)

Config = str | os.PathLike[str] | Mapping[str, Any] | None
_MAX_ERRORS = 5


def load(
    config: Config, flags: Mapping[str, Any], game_configs: Mapping[str, Path] | None = None
) -> RunOptions:
    """Read and check a configuration. A flag overrides the file, and None means not given.

    `game_configs` holds the built-in games' own files, which apply if no behavior is configured.
    """
    return resolve(read_config(config), flags, game_configs)


def read_config(config: Config) -> Tree:
    """Read a configuration in today's form. It is checked before a flag can hide a fault in it."""
    if isinstance(config, Mapping | None):
        tree, source = dict(config or {}), "Settings"
    else:
        tree, source = document.read(Path(config)), str(config)
    tree = record.without_launch_switches(upgrade.modernise(tree), source)
    validate(tree, source)
    return tree


def resolve(
    tree: Tree,
    flags: Mapping[str, Any],
    game_configs: Mapping[str, Path] | None = None,
    default_trainer: str = DEFAULT_TRAINER,
) -> RunOptions:
    """Apply the flags to what `read_config` gave. `default_trainer` is for a run with no file."""
    flags = {name: value for name, value in flags.items() if value is not None}
    overrides = flag_sections(flags)
    from_file = validate(tree, "Settings")
    game_config = (game_configs or {}).get(str(flags.get("env", from_file.env_settings.env_path)))
    if game_config and not from_file.configured:
        given = {key: value for key, value in tree.items() if value or key == "evaluation"}
        own = document.read(game_config)
        if any("self_play" in each for each in own.get("behaviors", {}).values()):
            default_trainer = DEFAULT_TRAINER  # self-play has no end but that of its configuration
        traits = TRAINERS.get(str(flags.get("trainer", default_trainer)).lower())
        if traits and traits.self_tuning:  # the game's own length suits the game's own trainer
            own = without_max_steps(own)
        tree = own | given
    if default_trainer != DEFAULT_TRAINER:
        flags = {"trainer": default_trainer} | flags
    tree = upgrade.with_old_flags(with_behavior_flags(tree, flags), flags)
    warnings: list[str] = []
    options = validate(merge(tree, overrides), "Settings", warnings)
    for warning in dict.fromkeys(warnings):
        log.warning("%s", warning)
    return _finalize(options, flags)


def upgraded(path: Path, flags: Mapping[str, Any]) -> Tree:
    """Read and check a file in today's form, without adding the defaults to it."""
    tree = upgrade.with_old_flags(upgrade.modernise(document.read(path)), flags)
    validate(tree, str(path))
    return {key: value for key, value in tree.items() if value is not None}


def dump(options: RunOptions) -> str:
    """Returns YAML that `load` and mlagents-learn both read. `force` and its like are false."""
    tree = options.model_dump(mode="json")
    tree["checkpoint_settings"] |= dict.fromkeys(record.LAUNCH_SWITCHES, False)
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True)


def with_flags(tree: Mapping[str, Any], flags: Mapping[str, Any]) -> RunOptions:
    """Apply only the flags that stand for one key each, and give no warnings."""
    return validate(merge(tree, flag_sections(flags)), "Settings")


def validate(data: Mapping[str, Any], source: str, warnings: list[str] | None = None) -> RunOptions:
    """Returns the options, or raises a `ConfigError` that names the line of each fault."""
    try:
        return RunOptions.model_validate(data, context=warnings)
    except ValidationError as invalid:
        errors = [e for e in invalid.errors() if e["type"] != "default_factory_not_called"]
        # A list whose items are invalid is also called too short.
        errors = [e for e in errors if e["type"] != "too_short"] or errors
        lines = [_explain(error, data, source) for error in errors[:_MAX_ERRORS]]
        raise ConfigError("\n".join(lines)) from invalid


def _explain(error: ErrorDetails, data: Any, source: str) -> str:
    """Follow the error's path through what was written, as far as it goes, to find its line."""
    where, name = source, ""
    for step in error["loc"]:
        if isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
            if isinstance(data, Mapping):
                where = document.where(next(iter(data), None), where)
        elif isinstance(data, Mapping) and step in data:
            where = document.where_in(data, step, where)
            name, data = str(step), data[step]
        else:
            break
    match error["type"]:
        case "key":
            return f"{document.where(error['ctx']['key'], where)}: {error['msg']}"
        case "missing" if isinstance(error["loc"][-1], str):
            return f"{where}: '{name}' needs the key '{error['loc'][-1]}'."
        case "value_error":
            return f"{where}: {error['ctx']['error']}."
        case "model_type" | "dict_type":
            wanted = "a section: indented lines of `key: value`, with a space after each colon"
        case "tuple_type":
            wanted = "a list, such as [a, b]"
        case _:
            wanted = error["msg"].split(" should be ")[-1].partition(", unable to")[0]
    return f"{where}: '{name}' should be {wanted}, but is {error['input']!r:.80}."


def _finalize(options: RunOptions, flags: Mapping[str, Any]) -> RunOptions:
    """Apply the flags whose effect depends on other options, and warn about unused ones."""
    final = options.model_dump()
    run = options.checkpoint_settings
    final["debug"] = bool(flags.get("debug", options.debug))
    if run.resume and run.initialize_from:
        initialize = "initialize_from" in flags and "resume" not in flags
        ignored = "resume" if initialize else "initialize_from"
        final["checkpoint_settings"][ignored] = None
        log.warning("Both resume and initialize_from are set. Ignoring %s.", ignored)
    if flags.get("deterministic"):
        if not options.configured:
            final["default_settings"] = {"network_settings": {}}
        for behavior in filter(None, [final["default_settings"], *final["behaviors"].values()]):
            behavior["network_settings"]["deterministic"] = True
    unused = {"load": run.load_model, "train": run.train_model, **flags}
    for name in ("load", "train", "torch", "tensorflow"):
        if unused.get(name):
            log.warning("%s has %s.", spelling(name), FLAGS[name].help)
    return RunOptions.model_validate(final)
