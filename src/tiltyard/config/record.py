"""A run's saved `configuration.yaml`, and how a resumed run takes its settings from it."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tiltyard.config import document
from tiltyard.config.document import Tree, without
from tiltyard.config.legacy import upgrade
from tiltyard.config.overrides import with_trainer
from tiltyard.config.run import RunOptions
from tiltyard.config.section import merge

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
_OPTIONAL_PARTS = ("self_play", "behavioral_cloning", "reward_signals")


def without_launch_switches(tree: Tree, source: str) -> Tree:
    """Drop `force`, `resume` and the like from a file that Tiltyard or ML-Agents has saved.

    Such a file has every one of the switches, and `debug`. People copy it and delete other parts.
    """
    run = tree.get("checkpoint_settings")
    if not (isinstance(run, Mapping) and run.keys() >= set(LAUNCH_SWITCHES) and "debug" in tree):
        return tree
    for name in ("resume", "force", "inference"):
        if str(run[name]).lower() == "true":
            log.info("%s was saved by a run, so its `%s` is ignored. Use --%s.", source, name, name)
    return tree | {"checkpoint_settings": without(run, LAUNCH_SWITCHES)}


def is_ours(path: Path) -> bool:
    """Whether Tiltyard saved this file, and not ML-Agents."""
    return HEADER.encode() in path.read_bytes().partition(b"\n")[0]


def read(path: Path) -> Tree:
    """Read the settings that a resumed run takes over."""
    tree = without(upgrade.modernise(document.read(path)), {"debug", "sweep"})
    for section, keys in _NOT_RESUMED.items():
        if isinstance(tree.get(section), Mapping):
            tree[section] = without(tree[section], keys)
    if DRAWN_SEED.encode() in path.read_bytes() and isinstance(tree.get("env_settings"), dict):
        tree["env_settings"].pop("seed", None)
    return tree


def merged(earlier: Mapping[str, Any], given: Mapping[str, Any]) -> Tree:
    """The settings of a resumed run: those `given`, over the `earlier` ones. Both must be valid.

    A file that names a `trainer_type` is a whole configuration. Self-play, cloning, reward signals
    and environment parameters that it does not have are turned off, as in ML-Agents.
    """
    old_default, new_default = (each.get("default_settings") or {} for each in (earlier, given))
    old, new = (each.get("behaviors") or {} for each in (earlier, given))
    sections = {key: value for key, value in given.items() if value is not None}
    result = merge(earlier, without(sections, {"default_settings", "behaviors"}))
    result["behaviors"] = {
        name: _merged_behavior(old.get(name) or old_default, new_default, new.get(name) or {})
        for name in old | new
    }
    if old_default or new_default:
        result["default_settings"] = _merged_behavior(old_default, new_default, {})
    is_whole = any("trainer_type" in (each or {}) for each in [new_default, *new.values()])
    if is_whole or "environment_parameters" in given:
        result["environment_parameters"] = given.get("environment_parameters")
    return result


def differences(earlier: RunOptions, now: RunOptions) -> Iterator[str]:
    """One line for each change, such as `behaviors.Walker.max_steps: 2000 -> 3000`."""
    ignored: Tree = {"debug": True, "sweep": True, **_NOT_RESUMED}
    old, new = (options.model_dump(mode="json", exclude=ignored) for options in (earlier, now))
    return _differences("", old, new)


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


def _merged_behavior(earlier: Tree, default: Tree, own: Tree) -> Tree:
    """One behavior: its given settings over the given defaults, and those over the earlier ones."""
    if default and "trainer_type" in own:
        default = with_trainer(default, str(own["trainer_type"]))
    given = merge(default, own)
    if trainer := given.get("trainer_type"):
        earlier = with_trainer(earlier, str(trainer))
        earlier = without(earlier, {part for part in _OPTIONAL_PARTS if part not in given})
    if signals := given.get("reward_signals"):  # naming any replaces the others
        old = earlier.get("reward_signals") or {}
        earlier = {**earlier, "reward_signals": {name: old.get(name) for name in signals}}
    return merge(earlier, given)
