"""From a file and flags to `RunOptions`, and back to a file."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tiltyard.config import document, record
from tiltyard.config.document import Key
from tiltyard.config.flags import FLAGS, spelling
from tiltyard.config.legacy import old_flags, upgrade
from tiltyard.config.run import RunOptions
from tiltyard.config.section import merge
from tiltyard.config.switch import switched
from tiltyard.core.errors import ConfigError, nearest

log = logging.getLogger(__name__)

Config = str | os.PathLike[str] | Mapping[str, Any] | None
_MOST_ERRORS = 5


def load(
    config: Config,
    flags: Mapping[str, Any],
    game_configs: Mapping[str, Path] | None = None,
    usual: str = "ppo",
) -> RunOptions:
    """A flag beats the file, which beats the default. A flag that is None was not given.

    `game_configs` holds the built-in games' own files, which apply if no behavior is configured.
    `usual` is the trainer when there is no configuration at all.
    """
    return resolve(read_config(config), flags, game_configs, usual if config is None else "ppo")


def read_config(config: Config) -> dict[str, Any]:
    """In today's form, and checked without the flags, so that none hides a fault in the file."""
    if isinstance(config, Mapping | None):
        written, source = dict(config or {}), "Settings"
    else:
        written, source = document.read(Path(config)), str(config)
    written = record.without_launch_switches(upgrade.modernise(written), source)
    validate(written, source)
    return written


def resolve(
    written: dict[str, Any],
    flags: Mapping[str, Any],
    game_configs: Mapping[str, Path] | None = None,
    usual: str = "ppo",
) -> RunOptions:
    """Apply the flags to what `read_config` gave. The other arguments are as for `load`."""
    flags = {name: value for name, value in flags.items() if value is not None}
    overrides = _overrides(flags)
    alone = validate(written, "Settings")
    own = (game_configs or {}).get(str(flags.get("env", alone.env_settings.env_path)))
    if own and not alone.behaviors and not alone.default_settings:
        given = {key: value for key, value in written.items() if value or key == "evaluation"}
        written = document.read(own) | given
    elif usual != "ppo":
        flags = {"trainer": usual} | flags
    if "trainer" in flags:
        written = switched(written, str(flags["trainer"]).lower())
    written = old_flags.apply(written, flags)
    warnings: list[str] = []
    options = validate(merge(written, overrides), "Settings", warnings)
    for warning in dict.fromkeys(warnings):
        log.warning("%s", warning)
    return _settle(options, flags)


def upgraded(path: Path, flags: Mapping[str, Any]) -> dict[str, Any]:
    """A file in today's form, checked, and with no more in it than it had."""
    written = old_flags.apply(upgrade.modernise(document.read(path)), flags)
    validate(written, str(path))
    return {key: value for key, value in written.items() if value is not None}


def dump(options: RunOptions) -> str:
    """YAML that `load` and mlagents-learn both read back, without what was meant for one launch."""
    tree = options.model_dump(mode="json")
    tree["checkpoint_settings"] |= dict.fromkeys(record.LAUNCH_SWITCHES, False)
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True)


def with_flags(written: Mapping[str, Any], flags: Mapping[str, Any]) -> RunOptions:
    """Only the flags that stand for one key each, and with no warnings."""
    return validate(merge(written, _overrides(flags)), "Settings")


def _overrides(flags: Mapping[str, Any]) -> dict[str, Any]:
    sections: dict[str, Any] = {}
    for name, value in flags.items():
        if name not in FLAGS:
            raise ConfigError(f"Unknown option '{name}'. Did you mean '{nearest(name, FLAGS, 0)}'?")
        flag = FLAGS[name]
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        elif name == "env_args" and isinstance(value, list | tuple):
            value = [str(argument) for argument in value]
        if flag.section:
            key = Key.at(flag.key or name, spelling(name))
            sections.setdefault(flag.section, {})[key] = value
    return sections


def validate(data: Mapping[str, Any], source: str, warnings: list[str] | None = None) -> RunOptions:
    try:
        return RunOptions.model_validate(data, context=warnings)
    except ValidationError as invalid:
        errors = [e for e in invalid.errors() if e["type"] != "default_factory_not_called"]
        # A list whose items are invalid is also called too short.
        errors = [e for e in errors if e["type"] != "too_short"] or errors
        lines = [_explain(error, data, source) for error in errors[:_MOST_ERRORS]]
        raise ConfigError("\n".join(lines)) from invalid


def _explain(error: ErrorDetails, data: Any, source: str) -> str:
    """Follow the error's path through what was written, as far as it goes, to find its line."""
    where, name = source, ""
    for step in error["loc"]:
        if isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
            where = (
                document.where(next(iter(data), None), where)
                if isinstance(data, Mapping)
                else where
            )
        elif isinstance(data, Mapping) and step in data:
            where = document.where(next(key for key in data if key == step), where)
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


def _settle(options: RunOptions, flags: Mapping[str, Any]) -> RunOptions:
    """Resolve what depends on several options."""
    settled, run = options.model_dump(), options.checkpoint_settings
    settled["debug"] = bool(flags.get("debug", options.debug))
    if run.resume and run.initialize_from:
        initialize = "initialize_from" in flags and "resume" not in flags
        loser = "resume" if initialize else "initialize_from"
        settled["checkpoint_settings"][loser] = None
        log.warning("Both resume and initialize_from are set. Ignoring %s.", loser)
    if flags.get("deterministic"):
        if not options.behaviors and not options.default_settings:
            settled["default_settings"] = {"network_settings": {}}
        for behavior in filter(None, [settled["default_settings"], *settled["behaviors"].values()]):
            behavior["network_settings"]["deterministic"] = True
    unused = {"load": run.load_model, "train": run.train_model, **flags}
    for name in ("load", "train", "torch", "tensorflow"):
        if unused.get(name):
            log.warning("%s has %s.", spelling(name), FLAGS[name].help)
    return RunOptions.model_validate(settled)
