"""Errors that a user can act on. The command line prints them without a traceback."""

import difflib
import importlib.util
from collections.abc import Iterable

from tiltyard.core.output import printable


class TiltyardError(Exception):
    """Something went wrong that the message explains, along with what to do about it."""

    def __str__(self) -> str:
        return printable(super().__str__())


class ConfigError(TiltyardError):
    """The settings are invalid, or do not fit the game or the run folder."""


class GameError(TiltyardError):
    """The game cannot be started or reached, or sent something unusable."""


class GameTimeoutError(GameError):
    """The game did not connect or answer in time."""


class PortInUseError(GameError):
    """Another program listens on the game's port."""


class AgentError(TiltyardError):
    """A Python game breaks a rule of the runtime."""


class CheckpointError(TiltyardError):
    """A checkpoint or model cannot be read or written, or does not fit."""


class DamagedError(CheckpointError):
    """A stored file is not as it was written."""


def require(module: str, extra: str, user: str, package: str | None = None) -> None:
    """Raise an error that says what to install, if `user` needs a `module` that is missing."""
    package = package or module
    if not importlib.util.find_spec(module):
        raise TiltyardError(
            f"{user} needs {package}, which is in Tiltyard's extra `{extra}`. Install it with: "
            f"pip install {package}"
        )


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    spellings = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=cutoff)
    return spellings[matches[0]] if matches else None


def listing(names: Iterable[str]) -> str:
    """The names in quotes and with commas, for a message."""
    return ", ".join(f"'{name}'" for name in names) or "none"
