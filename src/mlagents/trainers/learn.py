"""`mlagents-learn` as a module: `python -m mlagents.trainers.learn`, and its functions."""

import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel

from tiltyard.cli.main import mlagents_learn, mlagents_learn_parser
from tiltyard.cli.train import options_of
from tiltyard.config.load import validate
from tiltyard.config.run import RunOptions
from tiltyard.core.version import __version__
from tiltyard.metrics import console
from tiltyard.training import train


class _Section(SimpleNamespace):
    """Settings that a script can change, which Tiltyard's own are not."""

    def as_dict(self) -> Any:
        return _plain(self)


def get_version_string() -> str:
    return f"Tiltyard {__version__}, with the interface of ML-Agents 1.1.0"


def parse_command_line(argv: Sequence[str] | None = None) -> Any:
    """The options of a run, with an attribute for each key of the configuration."""
    with console.messages():
        return _editable(options_of(mlagents_learn_parser().parse_args(argv), "ppo"))


def run_cli(options: _Section | RunOptions) -> None:
    """Train. A problem that the user can fix raises `tiltyard.TiltyardError`."""
    with console.messages() as terminal:
        checked = validate(_plain(options), "Settings") if type(options) is _Section else options
        assert isinstance(checked, RunOptions), "run_cli takes what parse_command_line returns"
        train.run(checked, None, (), terminal)


def main() -> None:
    """It returns after a good run, so that a script can go on."""
    if status := mlagents_learn():
        sys.exit(status)


def _editable(value: Any) -> Any:
    if isinstance(value, BaseModel):
        written = value.model_dump()  # a reward signal that is off must stay unnamed
        parts = {key: part for key, part in value if part is not None or key in written}
        return _Section(**_editable(parts))
    if isinstance(value, dict):
        return {key: _editable(part) for key, part in value.items()}
    return list(map(_editable, value)) if isinstance(value, list | tuple) else value


def _plain(value: Any) -> Any:
    if isinstance(value, _Section | dict):
        parts = vars(value) if isinstance(value, _Section) else value
        return {key: _plain(part) for key, part in parts.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


if __name__ == "__main__":
    main()
