"""The flags that stand for settings of every behavior, most of them from releases up to 0.16."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tiltyard.config import document
from tiltyard.config.document import Key
from tiltyard.config.flags import spelling
from tiltyard.config.legacy import upgrade
from tiltyard.core.errors import ConfigError

_FOR_BEHAVIORS = {
    "keep_checkpoints": "keep_checkpoints",
    "save_freq": "checkpoint_interval",
    "max_steps": "max_steps",
    "stop_at_reward": "stop_at_reward",
    "stop_on_plateau": "stop_on_plateau",
}


def apply(written: dict[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """A sampler beats a curriculum of the same name."""
    lesson = str(flags.get("lesson", 0))
    if not lesson.isdecimal() or ("lesson" in flags and "curriculum" not in flags):
        raise ConfigError("--lesson takes the number of a lesson of --curriculum, from 0.")
    if "curriculum" in flags:
        plans = upgrade.read_curricula(Path(flags["curriculum"]), int(lesson))
        written = upgrade.with_parameters(written, plans)
    if "sampler" in flags:
        written = upgrade.with_parameters(
            written, upgrade.samplers(document.read(Path(flags["sampler"])))
        )
    if flags.get("cpu"):
        written = written | {"torch_settings": {"device": "cpu"}}
    own = {
        Key.at(key, spelling(flag)): flags[flag]
        for flag, key in _FOR_BEHAVIORS.items()
        if flag in flags
    }
    if "trainer" in flags:
        own[Key.at("unsupported_trainer", spelling("trainer"))] = None
    if own:
        behaviors = {
            name: _over(each, own) for name, each in (written.get("behaviors") or {}).items()
        }
        written = written | {"behaviors": behaviors}
        if written.get("default_settings") or not behaviors:
            written["default_settings"] = _over(written.get("default_settings"), own)
    return written


def _over(behavior: Mapping[str, Any] | None, own: Mapping[Any, Any]) -> dict[str, Any]:
    return {**{key: value for key, value in (behavior or {}).items() if key not in own}, **own}
