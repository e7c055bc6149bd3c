"""What a scheme of `--env` has to provide."""

from abc import ABC, abstractmethod
from pathlib import Path

from tiltyard.config.run import EnvSettings
from tiltyard.core.games import LocalGame
from tiltyard.envs.dependencies import Dependency


class Scheme:
    """A parsed value of `--env`. Creating one loads and starts nothing."""

    prefix = ""
    vectorized = False  # all `--num-envs` copies form one game, in one process
    declares_teams = True  # agents of different teams are known to be opponents

    def __init__(self, name: str) -> None:
        self.name = name.removeprefix(self.prefix)

    @classmethod
    def matches(cls, name: str) -> bool:
        """Whether this value of `--env` belongs to the scheme."""
        return name.startswith(cls.prefix)

    def executable(self) -> Path | None:
        """The program to launch, if the game is one. Raises `GameError` if it is missing."""
        return None

    def dependency(self) -> Dependency | None:
        """The files that another node of a cluster needs in order to run the game."""
        return None


class PythonScheme(Scheme, ABC):
    """A scheme whose games are Python objects. All other games connect over a socket."""

    @abstractmethod
    def open_game(
        self, env: EnvSettings, seed: int, copy: int = 0, render: bool = False
    ) -> LocalGame:
        """Create the run's game number `copy`. With `render`, it will be asked for pictures."""
