"""Applies flags to a configuration that has been read, but is not yet a `RunOptions`."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.document import Key, Tree, overlay, without
from tiltyard.config.flags import FLAGS, spelling
from tiltyard.config.trainers import TRAINERS
from tiltyard.core.errors import ConfigError, listing, nearest

DEFAULT_TRAINER: str = BehaviorSettings.model_fields["trainer_type"].default

# The flags that set a key of every behavior, with that key.
_BEHAVIOR_FLAGS = {
    "keep_checkpoints": "keep_checkpoints",
    "save_freq": "checkpoint_interval",
    "max_steps": "max_steps",
    "stop_at_reward": "stop_at_reward",
    "stop_on_plateau": "stop_on_plateau",
    "teacher": "teacher",
}
# What a trainer that tunes itself neither takes from another trainer, nor passes on to one.
_TUNING = ("hyperparameters", "time_horizon", "threaded")
_NETWORK_TUNING = ("normalize", "hidden_units", "num_layers")


def flag_sections(flags: Mapping[str, Any]) -> Tree:
    """The flags that stand for one key each, as sections to merge over a configuration."""
    sections: Tree = {}
    for name, value in flags.items():
        if name not in FLAGS:
            raise ConfigError(f"Unknown option '{name}'. Did you mean '{nearest(name, FLAGS, 0)}'?")
        flag = FLAGS[name]
        value = _plain(value)
        if name == "env_args" and isinstance(value, list | tuple):
            value = [str(argument) for argument in value]
        if flag.section:
            key = Key(flag.key or name, spelling(name))
            sections.setdefault(flag.section, {})[key] = value
    return sections


def with_behavior_flags(tree: Tree, flags: Mapping[str, Any]) -> Tree:
    """Apply `--trainer`, `--max-steps` and the like to every behavior of a valid configuration."""
    keys: Tree = {
        Key(key, spelling(flag)): _plain(flags[flag])
        for flag, key in _BEHAVIOR_FLAGS.items()
        if flag in flags
    }
    if "trainer" in flags:
        trainer = str(flags["trainer"]).lower()
        if trainer not in TRAINERS:
            raise ConfigError(f"Unknown trainer '{trainer}'. --trainer takes {listing(TRAINERS)}.")
        inherited = (tree.get("default_settings") or {}).get("trainer_type") or DEFAULT_TRAINER
        tree = _map_behaviors(tree, lambda behavior: with_trainer(behavior, trainer, inherited))
        keys["unsupported_trainer"] = None
    return _map_behaviors(tree, lambda behavior: overlay(behavior, keys)) if keys else tree


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def with_trainer(behavior: Tree, trainer: str, inherited: str = DEFAULT_TRAINER) -> Tree:
    """Switch one behavior to `trainer`, and drop the tuning that does not carry over.

    Its old trainer is `inherited`, unless it names one.
    """
    result: Tree = behavior | {"trainer_type": trainer}
    old = TRAINERS[behavior.get("trainer_type") or inherited]
    new = TRAINERS[trainer]
    if old is new:
        return result
    if old.self_tuning or new.self_tuning:
        result = without(old.without_own_defaults(result), _TUNING)
        result["network_settings"] = without(result.get("network_settings"), _NETWORK_TUNING)
    elif old.replay_buffer != new.replay_buffer:
        result.pop("hyperparameters", None)
    else:
        unknown = old.hyperparameters.model_fields.keys() - new.hyperparameters.model_fields
        result["hyperparameters"] = without(result.get("hyperparameters"), unknown)
    return result


def without_max_steps(tree: Tree) -> Tree:
    return _map_behaviors(tree, lambda behavior: without(behavior, {"max_steps"}))


def _map_behaviors(tree: Tree, change: Callable[[Tree], Tree]) -> Tree:
    """Change each listed behavior, and `default_settings` if it is there or none is listed."""
    behaviors = tree.get("behaviors") or {}
    result = tree | {"behaviors": {name: change(own or {}) for name, own in behaviors.items()}}
    if tree.get("default_settings") is not None or not behaviors:
        result["default_settings"] = change(tree.get("default_settings") or {})
    return result
