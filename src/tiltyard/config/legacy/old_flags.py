"""The flags of releases up to 0.16 that name files of their own, and `--cpu`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tiltyard.config import document
from tiltyard.config.document import Tree
from tiltyard.config.legacy import upgrade
from tiltyard.core.errors import ConfigError


def apply(tree: Tree, flags: Mapping[str, Any]) -> Tree:
    """Add what these flags stand for. A sampler replaces a curriculum of the same name."""
    lesson = str(flags.get("lesson", 0))
    if not lesson.isdecimal() or ("lesson" in flags and "curriculum" not in flags):
        raise ConfigError("--lesson takes the number of a lesson of --curriculum, from 0.")
    parameters: Tree = {}
    if "curriculum" in flags:
        parameters |= upgrade.read_curricula(Path(flags["curriculum"]), int(lesson))
    if "sampler" in flags:
        parameters |= upgrade.samplers(document.read(Path(flags["sampler"])))
    if flags.get("cpu"):
        tree = tree | {"torch_settings": {"device": "cpu"}}
    return upgrade.with_parameters(tree, parameters)
