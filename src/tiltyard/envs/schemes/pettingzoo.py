"""`--env pettingzoo:MODULE`."""

from tiltyard.config.run import EnvSettings
from tiltyard.core.errors import require
from tiltyard.core.games import LocalGame
from tiltyard.envs.dependencies import Dependency, module_dependency
from tiltyard.envs.schemes.base import PythonScheme


class PettingZoo(PythonScheme):
    """A module that has PettingZoo's `parallel_env` or `env`."""

    prefix = "pettingzoo:"
    vectorized = True
    declares_teams = False

    def open_game(
        self, env: EnvSettings, seed: int, copy: int = 0, render: bool = False
    ) -> LocalGame:
        require("pettingzoo", "gym", f"'pettingzoo:{self.name}'")
        from tiltyard.envs.pettingzoo import PettingZooGame

        return PettingZooGame(self.name, env.num_envs, seed, render)

    def dependency(self) -> Dependency | None:
        return module_dependency(self.name)
