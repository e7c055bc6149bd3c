"""`--env file.py:make`, `--env package.module:make`, and the names of the built-in games."""

from tiltyard.config.run import EnvSettings
from tiltyard.core import user_code
from tiltyard.core.games import LocalGame
from tiltyard.envs.dependencies import Dependency, absolute, module_dependency
from tiltyard.envs.python import PythonGame
from tiltyard.envs.schemes.base import PythonScheme
from tiltyard.games import GAMES


class UserCode(PythonScheme):
    """A function that builds a game, in a file or a module."""

    @classmethod
    def matches(cls, name: str) -> bool:
        return user_code.names_python(name)

    def open_game(
        self, env: EnvSettings, seed: int, copy: int = 0, render: bool = False
    ) -> LocalGame:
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
