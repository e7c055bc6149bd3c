"""What `--env` means."""

import logging
from collections.abc import Sequence
from pathlib import Path

from tiltyard.config.run import EnvSettings, RunOptions
from tiltyard.core.errors import ConfigError, GameError, nearest, require
from tiltyard.core.games import Games, LocalGame
from tiltyard.envs.local import LocalGames
from tiltyard.envs.player import find_player
from tiltyard.envs.python import PythonGame
from tiltyard.envs.unity import UnityGames
from tiltyard.envs.workers import Workers
from tiltyard.game import loading
from tiltyard.games import GAMES
from tiltyard.wire.channels import SideChannel

log = logging.getLogger(__name__)


def open_games(
    options: RunOptions, host: str | None, log_folder: Path, side_channels: Sequence[SideChannel]
) -> Games:
    env, name = options.env_settings, options.env_settings.env_path
    if name and env.wait_for_play:
        log.warning("--wait-for-play is for the Editor, and has no effect with --env.")
    if name and is_python(name):
        if env.env_args:
            log.warning("--env-args is for players, and '%s' is not one.", name)
        return _python(GAMES[name].make if name in GAMES else name, env, side_channels)
    executable = find_player(name) if name else None
    if name and not executable:
        match = nearest(name, GAMES, cutoff=0.75)
        raise GameError(
            f"There is no player at {Path(name).absolute()}. "
            + f"Did you mean the built-in game '{match}'? " * bool(match)
            + "--env takes the path of a built Unity player, file.py:make, gym:ID, "
            "pettingzoo:MODULE or a name from `tiltyard games`. Leave it out to use the Editor."
        )
    if not name and env.num_envs > 1:
        raise ConfigError("The Editor is one game. For --num-envs, build a player and give --env.")
    return UnityGames(
        executable, options, host=host, log_folder=log_folder, side_channels=side_channels
    )


def is_python(name: str) -> bool:
    return name in GAMES or name.startswith(("gym:", "pettingzoo:")) or loading.names_python(name)


def _python(name: str, env: EnvSettings, side_channels: Sequence[SideChannel]) -> Games:
    game: LocalGame
    if name.startswith("gym:"):
        require("gymnasium", "gym", f"'{name}'")
        from tiltyard.envs.gym import GymGame

        game = GymGame(name.removeprefix("gym:"), env.num_envs, env.seed)
    elif name.startswith("pettingzoo:"):
        require("pettingzoo", "gym", f"'{name}'")
        from tiltyard.envs.pettingzoo import PettingZooGame

        game = PettingZooGame(name.removeprefix("pettingzoo:"), env.num_envs, env.seed)
    elif env.num_envs > 1:
        return Workers(name, env, side_channels)
    else:
        game = PythonGame(loading.load(name), env.seed, env.num_areas, env.timeout_wait)
    return LocalGames(game, side_channels)
