"""`tiltyard.evaluate` and `tiltyard.film`: a model plays a game."""

import base64
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tiltyard.config.load import Config
from tiltyard.config.playing import playing_options
from tiltyard.config.run import RunOptions
from tiltyard.core import files
from tiltyard.core.errors import ConfigError, GameError
from tiltyard.envs import objects
from tiltyard.evaluation import comparison
from tiltyard.metrics import console
from tiltyard.tools import playback

Model = str | os.PathLike[str]


def evaluate(
    model: Model,
    env: Any = None,
    *,
    against: Model | None = None,
    episodes: int = 100,
    parameters: Mapping[str, Any] | None = None,
    config: Config = None,
    **flags: Any,
) -> dict[str, Any]:
    """Do what `tiltyard eval` does, and return what it prints with `--json`.

    `env` is as for `tiltyard.train`. The other keywords are the command's flags with underscores.
    """
    paths = [_path(model), *([] if against is None else [_path(against)])]
    with _options(env, config, parameters, flags | {"episodes": episodes}) as options:
        return comparison.evaluate(paths, options)


@dataclass(frozen=True)
class Film:
    """An animated GIF, which a notebook shows inline."""

    data: bytes = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        if Path(path).suffix.lower() != ".gif":
            raise ConfigError(f"{path} must end in .gif. `tiltyard play --video` writes MP4 too.")
        files.write(Path(path).expanduser(), self.data)

    def _repr_html_(self) -> str:
        encoded = base64.b64encode(self.data).decode()
        return f'<img alt="The agent plays" src="data:image/gif;base64,{encoded}">'


def film(
    model: Model,
    env: Any = None,
    *,
    seconds: float = 5,
    fps: float | None = None,
    parameters: Mapping[str, Any] | None = None,
    config: Config = None,
    **flags: Any,
) -> Film:
    """Do what `tiltyard play --video` does, and return the film. It needs no screen."""
    if not (seconds > 0 and (fps is None or fps > 0)):
        raise ConfigError("`seconds` and `fps` must be above 0.")
    path = _path(model)
    with _options(env, config, parameters, flags) as options, TemporaryDirectory() as folder:
        file = Path(folder, "film.gif")
        playback.play(path, options, file, seconds, fps)
        if not file.exists():
            raise GameError("The game ended before it had drawn a picture.")
        return Film(file.read_bytes())


@contextmanager
def _options(
    env: Any, config: Config, parameters: Mapping[str, Any] | None, flags: Mapping[str, Any]
) -> Iterator[RunOptions]:
    with console.messages(sys.stderr, "WARNING"), objects.named(env) as name:
        yield playing_options(config, {"env": name, **flags}, parameters or {})


def _path(model: Any) -> Path:
    if not isinstance(model, str | os.PathLike):
        raise ConfigError(
            "A model is a path, such as `result.model`, or a policy from tiltyard.load. This is "
            f"{model!r:.80}."
        )
    return Path(model)
