"""Finds the models that MODEL names on the command line, and assigns them to agents."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import cast, get_args

from tiltyard.config.run import RunOptions
from tiltyard.core import names
from tiltyard.core.errors import ConfigError, listing
from tiltyard.core.specs import behavior_name, team_of
from tiltyard.evaluation.baselines import Baseline
from tiltyard.evaluation.rollout import Role


class ModelRef:
    """An ONNX model, a checkpoint, or a run's folder with a model for each behavior.

    It may also be `random` or `heuristic`. A checkpoint is exported into the new folder `scratch`.
    `run` is a file of the run that has the other behaviors' models, if `path` is elsewhere.
    """

    def __init__(
        self, path: Path, options: RunOptions, scratch: Path, run: Path | None = None
    ) -> None:
        self._path = self._file = path = path.expanduser()
        self._run = run or path
        self._baseline: Baseline | None = None
        if str(path) in get_args(Baseline) and not any(path.glob("*.onnx")):
            self._baseline = cast(Baseline, str(path))
        elif not path.exists():
            raise ConfigError(
                f"There is no model {path}. Give an .onnx file, a run's folder, `random` or "
                "`heuristic`."
            )
        if path.suffix.lower() in (".safetensors", ".pt") and path.is_file():
            from tiltyard.checkpoints.exporting import model_of  # which loads JAX

            scratch.mkdir()
            self._file = scratch / path.with_suffix(".onnx").name
            self._file.write_bytes(model_of(path, options=options))

    def model_for(self, name: str, behaviors: Collection[str]) -> Path | Baseline | None:
        """Its model for the behavior `name`. A file plays all `behaviors` unless named for one."""
        if self._baseline:
            return self._baseline
        if self._path.is_dir():
            return _model_in(self._path, name)
        stems = {self._path.stem, re.sub(r"-(best|easy|medium|hard|[0-9]+)$", "", self._path.stem)}
        named = [each for each in behaviors if _stem(each) in stems]
        return self._file if name in named or not named else None

    def model_of_same_run(self, name: str) -> Path:
        """The newest model of the same run for another behavior of the game."""
        folders = [self._run] if self._run.is_dir() else self._run.absolute().parents[:2]
        for folder in folders:
            if model := _model_in(folder, name):
                return model
        found = listing(sorted(path.name for path in folders[0].glob("*.onnx"))[:20])
        raise ConfigError(
            f"The game has the behavior '{name}', but there is no {_stem(name)}.onnx in "
            f"{folders[0]}. The models there are: {found}."
        )


def assign_role(
    key: str,
    keys: Collection[str],
    models: Sequence[ModelRef],
    opponent_keys: Collection[str] | None = None,
    swap_sides: bool = False,
) -> Role:
    """The second model, if there is one, plays `opponent_keys`, and the first plays all others.

    By default the opponents are all teams but the first in `keys`.
    """
    if opponent_keys is None:
        is_opponent = team_of(key) != team_of(next(iter(keys)))
    else:
        is_opponent = key in opponent_keys
    sides = list(enumerate(models))
    if is_opponent != swap_sides:
        sides.reverse()
    name = behavior_name(key)
    for side, model in sides:
        if path := model.model_for(name, set(map(behavior_name, keys))):
            return Role(path, side)
    return Role(sides[0][1].model_of_same_run(name), side=None)


def _model_in(folder: Path, behavior: str) -> Path | None:
    path = folder / f"{_stem(behavior)}.onnx"
    return path if path.is_file() else None


def _stem(behavior: str) -> str:
    return names.behavior_folder(Path(), behavior).name
