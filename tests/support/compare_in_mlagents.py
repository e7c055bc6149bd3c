"""Run by mlagents' Python: fails unless each pair of configurations means the same to it."""

import sys

import yaml
from mlagents.plugins.trainer_type import register_trainer_plugins

from mlagents.trainers.settings import RunOptions, TrainerSettings


def meaning(path):
    TrainerSettings.default_override = None
    with open(path, "rb") as file:  # noqa: PTH123
        options = RunOptions.from_dict(yaml.safe_load(file)).as_dict()
    del options["env_settings"]["seed"]  # ours is the one that was drawn
    for parameter in (options["environment_parameters"] or {}).values():
        for lesson in parameter["curriculum"]:
            del lesson["name"]
    return options


def as_saved(options):
    """What was meant for one launch is not saved."""
    options["checkpoint_settings"].update(force=False, resume=False)
    return options


def differences(a, b, path):
    if isinstance(a, dict) and isinstance(b, dict):
        return [d for key in {*a, *b} for d in differences(a.get(key), b.get(key), f"{path}.{key}")]
    return [] if a == b else [f"{path}: {a!r} is not {b!r}"]


register_trainer_plugins()
paths = sys.argv[1:]
found = []
for original, ours in zip(paths[::2], paths[1::2], strict=True):
    found += differences(as_saved(meaning(original)), meaning(ours), original)
sys.exit("\n".join(found) or 0)
