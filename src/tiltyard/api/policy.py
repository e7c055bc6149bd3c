"""`tiltyard.load`: an exported model as a function from observations to actions."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tiltyard.api.plain_format import PlainFormat
from tiltyard.core import limits, names
from tiltyard.core.errors import AgentError, listing, require
from tiltyard.core.specs import ActionSpec, BehaviorSpec
from tiltyard.game.models import model_facts
from tiltyard.game.models.runner import ModelRunner

if TYPE_CHECKING:
    from tiltyard.api.space_format import SpaceFormat


def load(
    path: str | os.PathLike[str],
    *,
    deterministic: bool = False,
    seed: int = 0,
    behavior: str | None = None,
    branches: Sequence[int] | None = None,
) -> "Policy":
    """Open an `.onnx` model, or the newest one in a run's folder. It does not load JAX.

    `behavior` chooses among the models of a run. `branches` gives the sizes of the discrete
    branches, which the oldest models of ML-Agents do not state.
    """
    file = _model_file(Path(path).expanduser(), behavior)
    facts = model_facts.read(file)
    if facts.version is None or not facts.actions.columns:
        raise AgentError(f"{file} does not state its actions, so it was not made for ML-Agents.")
    actions = facts.actions
    if branches:
        actions = ActionSpec(actions.continuous, tuple(branches))
    elif facts.version == 2 and actions.branches:
        raise AgentError(
            f"{file} says only that its branches have {actions.choices} choices in all. Give the "
            f"size of each, as in branches=[{actions.choices}]."
        )
    spec = BehaviorSpec(tuple(facts.sensors), actions)
    limits.check_spec(file.name, spec)
    conversion = _space_format(facts.spaces, file) if facts.spaces else PlainFormat(spec)
    runner = ModelRunner(file, "The policy", conversion.spec, deterministic, seed)
    return Policy(file, runner, conversion)


class Policy:
    """Call it with an observation to get an action, or with a batch to get a batch."""

    def __init__(
        self, path: Path, runner: ModelRunner, conversion: "PlainFormat | SpaceFormat"
    ) -> None:
        self.path = path
        self._runner = runner
        self._conversion = conversion

    def __call__(self, observation: Any, action_mask: Any = None) -> Any:
        """In `action_mask`, 1 allows a choice. Each row of a batch has a memory of its own."""
        count = self._conversion.batch_size(observation)
        if count == 0:
            raise AgentError("The batch has no observations.")
        steps = self._conversion.steps(observation, action_mask, count)
        if not all(np.isfinite(column).all() for column in steps.obs):
            raise AgentError("The observation has a value that is NaN or infinite.")
        for branch, (start, end) in enumerate(self._conversion.spec.actions.spans):
            if not steps.action_mask[:, start:end].any(axis=1).all():
                raise AgentError(f"The mask allows no choice of branch {branch}. 1 allows one.")
        return self._conversion.actions(self._runner.decide(steps), count)

    def reset(self, rows: Any = None) -> None:
        """Clear the memory when an episode ends: of all rows, or of these indices or booleans."""
        chosen = None if rows is None else np.ravel(rows)
        is_mask = chosen is not None and chosen.dtype == bool
        self._runner.forget(np.flatnonzero(rows) if is_mask else chosen)

    def __fspath__(self) -> str:
        """So that it can be given wherever the path of a model can."""
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Policy {self.path}: {self._conversion.spec}>"


def _model_file(path: Path, behavior: str | None) -> Path:
    if path.suffix.lower() in (".safetensors", ".pt"):
        raise AgentError(f"{path} is a checkpoint. Make a model of it with `tiltyard export`.")
    if not path.is_dir():
        return path
    models = {each.stem: each for each in sorted(path.glob("*.onnx"))}
    newest = {stem: each for stem, each in models.items() if stem.removesuffix("-best") == stem}
    if behavior is None and len(newest) == 1:
        return newest.popitem()[1]
    if behavior is not None and (stem := names.behavior_folder(path, behavior).name) in models:
        return models[stem]
    raise AgentError(
        f"{path} has the models {listing(newest)}. Give an .onnx file, or a run's folder and one "
        "of its behaviors as `behavior`."
    )


def _space_format(spaces: str, file: Path) -> "SpaceFormat":
    require("gymnasium", "gym", f"{file} was trained on Gymnasium's spaces, and")
    from tiltyard.api.space_format import SpaceFormat

    return SpaceFormat(spaces, file)
