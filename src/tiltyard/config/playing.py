"""The options with which a trained model plays, for `eval`, `play` and `record`."""

from collections.abc import Mapping
from typing import Any

from tiltyard.config.document import without
from tiltyard.config.load import Config, load, validate
from tiltyard.config.run import EvaluationSettings, RunOptions

EVALUATION_FLAGS = {"episodes", "max_episode_steps", "deterministic"}


def playing_options(
    config: Config, flags: Mapping[str, Any], parameters: Mapping[str, Any]
) -> RunOptions:
    """Combines a configuration with flags. The result always has an `evaluation` section."""
    given = {name: value for name, value in flags.items() if value is not None}
    loaded = load(config, without(given, {"episodes", "max_episode_steps"})).seeded()
    evaluation = loaded.evaluation or EvaluationSettings()
    env = loaded.env_settings
    if evaluation.env_path and "env" not in given:
        env_args = env.env_args if "env_args" in given else evaluation.env_args
        env = env.model_copy(update={"env_path": evaluation.env_path, "env_args": env_args})
    changes = {name: value for name, value in given.items() if name in EVALUATION_FLAGS}
    changes["environment_parameters"] = evaluation.environment_parameters | dict(parameters)
    checked = validate({"evaluation": dict(evaluation) | changes}, "Settings").evaluation
    return loaded.model_copy(update={"evaluation": checked, "env_settings": env})
