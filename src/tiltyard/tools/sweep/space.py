"""The settings that a sweep varies, and the configuration of one choice of them."""

import copy
from collections.abc import Mapping
from typing import Any

from optuna import distributions

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.load import load
from tiltyard.config.run import RunOptions
from tiltyard.config.sweep import Range
from tiltyard.core.errors import ConfigError

Tree = dict[str, Any]


class Space:
    """The search space. Each end of each range is checked, so a mistake shows before any trial."""

    def __init__(self, options: RunOptions, ranges: Mapping[str, Range]) -> None:
        self._base = options.model_dump(mode="json", exclude={"sweep"})
        if not options.configured:
            self._base["default_settings"] = BehaviorSettings().model_dump(mode="json")
        for key in ("run_id", "results_dir", "resume", "force"):
            del self._base["checkpoint_settings"][key]
        self._behaviors = [["behaviors", name] for name in options.behaviors]
        if self._base["default_settings"]:
            self._behaviors.append(["default_settings"])
        self.distributions = {key: self._distribution(key, each) for key, each in ranges.items()}

    def configuration(self, values: Mapping[str, Any]) -> Tree:
        """The run's settings with these values, whose keys are dotted paths."""
        tree = copy.deepcopy(self._base)
        for key, value in values.items():
            for *sections, last in self._paths(key):
                node = tree
                for section in sections:
                    node[section] = _section(node.get(section), section)
                    node = node[section]
                node[last] = value
        return tree

    def _paths(self, key: str) -> list[list[str]]:
        """A behavior's key is set for every behavior. A behavior's name may have dots."""
        path = key.split(".")
        if path[0] not in RunOptions.model_fields:
            return [behavior + path for behavior in self._behaviors]
        for behavior in self._behaviors:
            prefix = ".".join(behavior) + "."
            if key.startswith(prefix):
                return [behavior + key.removeprefix(prefix).split(".")]
        return [path]

    def _distribution(self, key: str, given: Range) -> Any:
        if given.choices:
            for choice in given.choices:
                self._check(key, choice)
            return distributions.CategoricalDistribution(given.choices)
        assert given.low is not None and given.high is not None  # noqa: PT018
        ends = [self._check(key, end) for end in (given.low, given.high)]
        if all(isinstance(end, int) for end in ends):
            return distributions.IntDistribution(ends[0], ends[1], log=given.log)
        return distributions.FloatDistribution(given.low, given.high, log=given.log)

    def _check(self, key: str, value: Any) -> Any:
        """Returns the value with the type that its key takes."""
        try:
            node: Any = load(self.configuration({key: value}), {})
            for part in self._paths(key)[0]:
                node = dict(node)
                if part not in node:  # in some sections that is only a warning
                    raise ConfigError(f"'{part}' is no setting.")
                node = node[part]
        except ConfigError as error:
            problem = str(error).removeprefix("Settings: ")
            raise ConfigError(f"The range of '{key}' cannot be used: {problem}") from error
        whole = ".options." in key and isinstance(node, float) and node.is_integer()
        return int(node) if whole else node


def _section(node: Any, name: str) -> Tree:
    if not isinstance(node, dict | None):
        raise ConfigError(f"'{name}' is no section.")
    return node or {}
