"""The games that run in Python, by the names that `--env` takes."""

from tiltyard.config.run import EnvSettings
from tiltyard.core import user_code
from tiltyard.core.errors import require
from tiltyard.core.games import LocalGame
from tiltyard.envs.python import PythonGame


def is_foreign(name: str) -> bool:
    """Of another library. All its copies form one game."""
    return name.startswith(("gym:", "pettingzoo:"))


def open_game(name: str, env: EnvSettings, copy: int = 0, drawn: bool = False) -> LocalGame:
    library, _, rest = name.partition(":")
    keywords = {"render_mode": "rgb_array"} if drawn else {}
    seed = (env.seed + copy) % 2**31
    if library == "gym":
        require("gymnasium", "gym", f"'{name}'")
        from tiltyard.envs.gym import GymGame

        return GymGame(rest, env.num_envs, seed, **keywords)
    if library == "pettingzoo":
        require("pettingzoo", "gym", f"'{name}'")
        from tiltyard.envs.pettingzoo import PettingZooGame

        return PettingZooGame(rest, env.num_envs, seed, **keywords)
    return PythonGame(user_code.load(name), seed, env.num_areas, env.timeout_wait, copy)
