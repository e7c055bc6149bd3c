"""A run's `configuration.yaml`: writing it, and taking the settings of a resumed run from it."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tiltyard.config import document
from tiltyard.config.legacy import upgrade
from tiltyard.config.run import RunOptions
from tiltyard.config.section import merge
from tiltyard.config.switch import with_trainer

log = logging.getLogger(__name__)

HEADER = "# Tiltyard "
DRAWN_SEED = "# The seed was drawn at random, so --resume draws another."

# Switches that are written as false, and have no effect in a file that a run has written.
LAUNCH_SWITCHES = ("resume", "force", "inference", "load_model", "train_model")
_NOT_RESUMED = {
    "checkpoint_settings": {*LAUNCH_SWITCHES, "initialize_from", "stop_after"}
    | {"run_id", "results_dir"},  # the folder may have been moved
    "env_settings": {"ray_address"},
}
_WRITTEN_BY_A_RUN = {"behaviors", "env_settings", "engine_settings", "checkpoint_settings", "debug"}
_OPTIONAL_PARTS = ("self_play", "behavioral_cloning", "reward_signals")


def without_launch_switches(written: dict[str, Any], source: str) -> dict[str, Any]:
    """A file that Tiltyard or ML-Agents has saved is known by its having every key."""
    run = written.get("checkpoint_settings")
    if not (isinstance(run, Mapping) and written.keys() >= _WRITTEN_BY_A_RUN):
        return written
    if not run.keys() >= set(LAUNCH_SWITCHES):
        return written
    for name in ("resume", "force", "inference"):
        if str(run[name]).lower() == "true":
            log.info("%s was saved by a run, so its `%s` is ignored. Use --%s.", source, name, name)
    return written | {"checkpoint_settings": _without(run, set(LAUNCH_SWITCHES))}


def is_ours(path: Path) -> bool:
    return HEADER.encode() in path.read_bytes().partition(b"\n")[0]


def read(path: Path) -> dict[str, Any]:
    """What a resumed run takes over."""
    written = _without(upgrade.modernise(document.read(path)), {"debug", "sweep"})
    for section, keys in _NOT_RESUMED.items():
        if isinstance(written.get(section), Mapping):
            written[section] = _without(written[section], keys)
    if DRAWN_SEED.encode() in path.read_bytes() and isinstance(written.get("env_settings"), dict):
        written["env_settings"].pop("seed", None)
    return written


def merged(earlier: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Each value that is given wins, and the others stay. Both must be valid.

    A file that names a `trainer_type` is a whole configuration. Self-play, cloning, reward signals
    and environment parameters that it does not have are turned off, as in ML-Agents.
    """
    old_default, old = earlier.get("default_settings"), earlier.get("behaviors") or {}
    new_default, new = given.get("default_settings") or {}, given.get("behaviors") or {}
    sections = {key: value for key, value in given.items() if value is not None}
    result = merge(earlier, _without(sections, {"default_settings", "behaviors"}))
    result["behaviors"] = {
        name: _behavior(old.get(name) or old_default or {}, new_default, new.get(name) or {})
        for name in old | new
    }
    if old_default or new_default:
        result["default_settings"] = _behavior(old_default or {}, new_default, {})
    is_whole = any("trainer_type" in (each or {}) for each in [new_default, *new.values()])
    if is_whole or "environment_parameters" in given:
        result["environment_parameters"] = given.get("environment_parameters")
    return result


def differences(earlier: RunOptions, now: RunOptions) -> Iterator[str]:
    """Such as `behaviors.Walker.max_steps: 2000 -> 3000`."""
    ignored: dict[str, Any] = {"debug": True, "sweep": True, **_NOT_RESUMED}
    return _differences("", *(o.model_dump(mode="json", exclude=ignored) for o in (earlier, now)))


def _differences(path: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(f"{path}.{key}", old.get(key), new.get(key))
    elif old != new and not (old in (None, {}) and new in (None, {})):
        yield f"{path.removeprefix('.')}: {_shown(old)} -> {_shown(new)}"


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "(" + ", ".join(map(str, value)) + ")" if len(value) < 4 else "a section"
    return "none" if value is None else f"{value}"[:80]


def _behavior(
    earlier: Mapping[str, Any], default: Mapping[str, Any], own: Mapping[str, Any]
) -> dict[str, Any]:
    if default and "trainer_type" in own:
        default = with_trainer(default, "ppo", str(own["trainer_type"]))
    given = merge(default, own)
    if trainer := given.get("trainer_type"):
        earlier = with_trainer(earlier, "ppo", str(trainer))
        earlier = _without(earlier, {part for part in _OPTIONAL_PARTS if part not in given})
    if signals := given.get("reward_signals"):  # naming any replaces the others
        old = earlier.get("reward_signals") or {}
        earlier = {**earlier, "reward_signals": {name: old.get(name) for name in signals}}
    return merge(earlier, given)


def _without(section: Mapping[str, Any], keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in section.items() if key not in keys}
