"""What MODEL means on the command line, and who plays which agents."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from tiltyard.config.run import RunOptions
from tiltyard.core import names
from tiltyard.core.errors import ConfigError, listing
from tiltyard.core.specs import behavior_name, team_of
from tiltyard.evaluation.rollout import Role


class ModelRef:
    """A run's folder, which has a model for each behavior; or one model; or one checkpoint."""

    def __init__(self, path: Path, options: RunOptions, scratch: Path) -> None:
        self.path = self._file = path = path.expanduser()
        if not path.exists():
            raise ConfigError(f"There is no model {path}. Give an .onnx file, or a run's folder.")
        if path.suffix.lower() in (".safetensors", ".pt") and path.is_file():
            from tiltyard.checkpoints.exporting import model_of  # which loads JAX

            scratch.mkdir()
            self._file = scratch / path.with_suffix(".onnx").name
            self._file.write_bytes(model_of(path, options=options))

    def own(self, name: str, behaviors: Collection[str]) -> Path | None:
        """A file plays every behavior, unless it is named after one."""
        if self.path.is_dir():
            return self._beside(name, self.path)
        stems = {self.path.stem, re.sub(r"-(best|[0-9]+)$", "", self.path.stem)}
        named = [each for each in behaviors if _stem(each) in stems]
        return self._file if name in named or not named else None

    def companion(self, name: str) -> Path:
        """For another behavior of the same game: the newest model of the same run."""
        homes = [self.path] if self.path.is_dir() else self.path.absolute().parents[:2]
        for home in homes:
            if model := self._beside(name, home):
                return model
        found = listing(sorted(path.name for path in homes[0].glob("*.onnx"))[:20])
        raise ConfigError(
            f"The game has the behavior '{name}', but there is no {_stem(name)}.onnx in "
            f"{homes[0]}. The models there are: {found}."
        )

    @staticmethod
    def _beside(name: str, folder: Path) -> Path | None:
        return path if (path := folder / f"{_stem(name)}.onnx").is_file() else None


def cast(
    model_refs: Sequence[ModelRef],
    home: int,
    key: str,
    keys: Collection[str],
    away: Collection[str] | None = None,
) -> Role:
    """The other entrant, if any, plays the keys in `away`, and `home` plays the rest.

    By default those are all teams but the first to appear.
    """
    name, behaviors = behavior_name(key), set(map(behavior_name, keys))
    is_away = team_of(key) != team_of(next(iter(keys))) if away is None else key in away
    first = (home + is_away) % len(model_refs)
    for side in (first, (first + 1) % len(model_refs)):
        if model := model_refs[side].own(name, behaviors):
            return Role(model, side)
    return Role(model_refs[first].companion(name), None)


def _stem(behavior: str) -> str:
    return names.behavior_folder(Path(), behavior).name
