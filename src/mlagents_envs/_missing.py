"""Importing a module of ML-Agents that Tiltyard lacks raises an error that says what to use."""

import sys
from importlib.abc import MetaPathFinder
from typing import Any

_ADVICE = {  # by the start of the module's name; the first match counts
    "gym_unity": "Use gym_unity.envs.UnityToGymWrapper, or tiltyard.adapters.GymnasiumEnv.",
    "mlagents.envs": "Use mlagents_envs, its name since ML-Agents 0.13.",
    "mlagents.plugins": "For statistics, subclass mlagents.trainers.stats.StatsWriter.",
    "mlagents.torch_utils": "Tiltyard does not train with PyTorch. Import torch itself.",
    "mlagents.utils": "Use the commands mlagents-push-to-hf and mlagents-load-from-hf.",
    "mlagents_envs.registry": (
        "Tiltyard downloads no players. Give UnityEnvironment the path of a build, or use a "
        "built-in game from `tiltyard games`."
    ),
    "mlagents_envs.envs": "Use the wrappers beside it, or tiltyard.adapters.",
    "mlagents_envs": "Use mlagents_envs.environment.UnityEnvironment; see docs/low-level.md.",
    "mlagents": (
        "Use tiltyard.train to train, and tiltyard.load to run a model; see docs/python.md. For "
        "an encoder or a reward signal of your own, see docs/extending.md."
    ),
}


class _Explainer(MetaPathFinder):
    """It comes last among the finders, so it is asked only for modules that do not exist."""

    def __init__(self, package: str) -> None:
        self._prefix = f"{package}."

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> None:
        if fullname.startswith(self._prefix) and not fullname.rpartition(".")[2].startswith("_"):
            advice = next(text for start, text in _ADVICE.items() if fullname.startswith(start))
            # With a `name`, Python would replace this message in `from package import module`.
            raise ModuleNotFoundError(
                f"No module named '{fullname}' in Tiltyard, which stands in for ML-Agents. {advice}"
            )


def explain_missing_modules(package: str) -> None:
    sys.meta_path.append(_Explainer(package))
