"""What `--env` means."""

import importlib.util
import logging
from collections.abc import Sequence
from pathlib import Path

from tiltyard.config.run import RunOptions
from tiltyard.core.errors import ConfigError, GameError, listing
from tiltyard.core.games import Games
from tiltyard.envs.local import LocalGames
from tiltyard.envs.player import find_player
from tiltyard.envs.unity import UnityGames
from tiltyard.games import GAMES
from tiltyard.wire.channels import SideChannel

log = logging.getLogger(__name__)


def open_games(
    options: RunOptions, host: str | None, log_folder: Path, side_channels: Sequence[SideChannel]
) -> Games:
    env, name = options.env_settings, options.env_settings.env_path
    if name and (name in GAMES or name.startswith("gym:")):
        if env.env_args or side_channels:
            log.warning("'%s' runs in this process, and takes no arguments or side channels.", name)
        if name in GAMES:
            return LocalGames(GAMES[name](env.num_envs, env.seed))
        if not importlib.util.find_spec("gymnasium"):
            raise GameError(f"'{name}' needs Gymnasium. Install it with: pip install gymnasium")
        from tiltyard.envs.gym import GymGame

        return LocalGames(GymGame(name.removeprefix("gym:"), env.num_envs, env.seed))

    executable = find_player(name) if name else None
    if name and not executable:
        raise GameError(
            f"There is no player at {Path(name).absolute()}. --env takes the path of a built Unity "
            f"player, a built-in game ({listing(GAMES)}) or gym:ID. Leave it out to use the Editor."
        )
    if not name and env.num_envs > 1:
        raise ConfigError("The Editor is one game. For --num-envs, build a player and give --env.")
    return UnityGames(
        executable, options, host=host, log_folder=log_folder, side_channels=side_channels
    )
