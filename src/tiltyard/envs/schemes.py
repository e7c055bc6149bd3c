"""The kinds of value that `--env` takes. Nothing outside this module interprets that value.

To add a scheme, subclass `PythonScheme`, and add the class to `SCHEMES`.
"""

from abc import ABC, abstractmethod
from pathlib import Path

from tiltyard.config.run import EnvSettings
from tiltyard.core import user_code
from tiltyard.core.errors import GameError, nearest, require
from tiltyard.core.games import LocalGame
from tiltyard.envs import objects
from tiltyard.envs.dependencies import Dependency, absolute, module_dependency
from tiltyard.envs.python import PythonGame
from tiltyard.envs.unity.player import find_player
from tiltyard.games import GAMES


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
    def open_game(self, env: EnvSettings, seed: int, copy: int, render: bool) -> LocalGame:
        """Create the run's game number `copy`. With `render`, it will be asked for pictures."""


class Editor(Scheme):
    """The Unity Editor, which connects when the user presses Play."""

    @classmethod
    def matches(cls, name: str) -> bool:
        return not name


class Build(Scheme):
    """A built Unity player."""

    def executable(self) -> Path:
        if executable := find_player(self.name):
            return executable
        match = nearest(self.name, GAMES, cutoff=0.75)
        hint = f"Did you mean the built-in game '{match}'? " if match else ""
        raise GameError(
            f"There is no player at {Path(self.name).absolute()}. {hint}"
            "--env takes the path of a built Unity player, file.py:make, gym:ID, "
            "pettingzoo:MODULE or a name from `tiltyard games`. Leave it out to use the Editor."
        )

    def dependency(self) -> Dependency | None:
        executable = find_player(self.name)
        if not executable:
            return None
        player = absolute(executable)
        app = player.parent.parent.parent  # on macOS: Game.app/Contents/MacOS/Game
        return Dependency(app if app.suffix == ".app" else player.parent, player)


class UserCode(PythonScheme):
    """A function that builds a game, in a file or a module."""

    @classmethod
    def matches(cls, name: str) -> bool:
        return user_code.names_python(name)

    def open_game(self, env: EnvSettings, seed: int, copy: int, render: bool) -> LocalGame:
        return PythonGame(user_code.load(self.name), seed, env.num_areas, env.timeout_wait, copy)

    def dependency(self) -> Dependency | None:
        location, function = user_code.parts(self.name)
        if not location.endswith(".py"):
            return module_dependency(location)
        file = absolute(location)
        return Dependency(file.parent, file, suffix=f":{function}")


class BuiltIn(UserCode):
    """A name from `tiltyard games`, which is short for a function in `tiltyard.games`."""

    def __init__(self, name: str) -> None:
        super().__init__(GAMES[name].make)

    @classmethod
    def matches(cls, name: str) -> bool:
        return name in GAMES


class Gym(PythonScheme):
    """A Gymnasium environment. With `gym:MODULE:ID`, importing the module registers it."""

    prefix = "gym:"
    vectorized = True

    def open_game(self, env: EnvSettings, seed: int, copy: int, render: bool) -> LocalGame:
        require("gymnasium", "gym", f"'gym:{self.name}'")
        from tiltyard.envs.foreign.gym import GymGame

        return GymGame.registered(self.name, env.num_envs, seed, render)

    def dependency(self) -> Dependency | None:
        module, _, env_id = self.name.partition(":")
        return module_dependency(module) if env_id else None


class PettingZoo(PythonScheme):
    """A module that has PettingZoo's `parallel_env` or `env`, or an id of its registry.

    With `pettingzoo:MODULE:ID`, importing the module registers the id.
    """

    prefix = "pettingzoo:"
    vectorized = True
    declares_teams = False

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._module, _, self._id = self.name.rpartition(":")
        if not self._module and all(part.isidentifier() for part in self._id.split(".")):
            self._module, self._id = self._id, ""

    def open_game(self, env: EnvSettings, seed: int, copy: int, render: bool) -> LocalGame:
        require("pettingzoo", "gym", f"'pettingzoo:{self.name}'")
        from tiltyard.envs.foreign.pettingzoo import PettingZooGame

        return PettingZooGame.named(self._module, self._id, env.num_envs, seed, render)

    def dependency(self) -> Dependency | None:
        return module_dependency(self._module) if self._module else None


class Given(PythonScheme):
    """An object that the program has given as `env`."""

    prefix = objects.PREFIX

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._game = objects.find(self.name)
        library = self._game and self._game.library
        self.vectorized = library in ("gymnasium", "pettingzoo")
        self.declares_teams = library != "pettingzoo"

    def open_game(self, env: EnvSettings, seed: int, copy: int, render: bool) -> LocalGame:
        if not self._game:
            raise GameError(
                f"The game is the Python object '{self.name}', which is not saved with a run. Give "
                "it again, as `env` in Python or with --env."
            )
        return self._game.open_game(
            seed, env.num_envs, env.num_areas, env.timeout_wait, copy, render
        )

    def dependency(self) -> Dependency | None:
        module = self._game and self._game.module
        return module_dependency(module) if module else None


# `UserCode` follows those with a prefix, because `a:b` also names a function. `Build` matches all.
SCHEMES: list[type[Scheme]] = [Editor, BuiltIn, Gym, PettingZoo, Given, UserCode, Build]


def parse(name: str | None) -> Scheme:
    """The value of `--env`, as an instance of the first scheme that matches it."""
    name = name or ""
    return next(scheme(name) for scheme in SCHEMES if scheme.matches(name))
