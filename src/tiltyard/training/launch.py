"""The options of one launch of a run: those that are given, over those that a resumed run had."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tiltyard.checkpoints import folder
from tiltyard.config import document, record
from tiltyard.config.load import Config, read_config, resolve, validate, with_flags
from tiltyard.config.run import RunOptions
from tiltyard.core.errors import ConfigError
from tiltyard.games import CONFIGS

log = logging.getLogger(__name__)

_LOCATING_FLAGS = ("run_id", "results_dir", "resume")
_MOST_DIFFERENCES = 20


def launch_options(config: Config, flags: Mapping[str, Any], default_trainer: str) -> RunOptions:
    """`default_trainer` is the trainer of a new run that has no configuration."""
    flags = {name: value for name, value in flags.items() if value is not None}
    given = read_config(config)
    locating = {name: value for name, value in flags.items() if name in _LOCATING_FLAGS}
    run = with_flags(given, locating).checkpoint_settings
    starts_anew = "initialize_from" in flags and "resume" not in flags
    path = folder.configuration_of(Path(run.write_path)) if run.resume and not starts_anew else None
    # ML-Agents' own record may be of a start that failed, so a configuration replaces it.
    if not path or (config is not None and not record.is_ours(path)):
        return resolve(given, flags, CONFIGS, default_trainer if config is None else "ppo")
    try:
        written = record.read(path)
        earlier = validate(written, str(path))
    except ConfigError as error:
        if config is None:
            raise ConfigError(f"{error}\nRepair that file, or give the configuration.") from error
        log.warning("The run's own settings are not used. %s", error)
        return resolve(given, flags, CONFIGS)
    if flags.get("env") == "":  # the Editor, which is one game
        flags = {"num_envs": 1} | flags
    options = resolve(record.merged(written, given), flags)
    _announce(path, earlier, options)
    if not folder.has_checkpoints(Path(run.write_path)):
        options = _initialized_as_before(options, path)
    return options


def _announce(path: Path, earlier: RunOptions, options: RunOptions) -> None:
    game = options.env_settings.env_path or "the Editor"
    log.info("Going on with the settings in %s. The game is %s.", path, game)
    if lines := list(record.differences(earlier, options)):
        if len(lines) > _MOST_DIFFERENCES:
            lines[_MOST_DIFFERENCES:] = [f"and {len(lines) - _MOST_DIFFERENCES} more"]
        log.info("These settings differ from the run's, and now apply:\n  %s", "\n  ".join(lines))


def _initialized_as_before(options: RunOptions, path: Path) -> RunOptions:
    """A run that ended before its first save starts from the same weights again."""
    source = (document.read(path).get("checkpoint_settings") or {}).get("initialize_from")
    run = options.checkpoint_settings.model_copy(update={"initialize_from": source})
    return options.model_copy(update={"checkpoint_settings": run})
