"""`--env gym:ID`."""

from tiltyard.config.run import EnvSettings
from tiltyard.core.errors import require
from tiltyard.core.games import LocalGame
from tiltyard.envs.dependencies import Dependency, module_dependency
from tiltyard.envs.schemes.base import PythonScheme


class Gym(PythonScheme):
    """A Gymnasium environment. With `gym:MODULE:ID`, importing the module registers it."""

    prefix = "gym:"
    vectorized = True

    def open_game(
        self, env: EnvSettings, seed: int, copy: int = 0, render: bool = False
    ) -> LocalGame:
        require("gymnasium", "gym", f"'gym:{self.name}'")
        from tiltyard.envs.gym import GymGame

        return GymGame(self.name, env.num_envs, seed, render)

    def dependency(self) -> Dependency | None:
        module, _, env_id = self.name.partition(":")
        return module_dependency(module) if env_id else None
