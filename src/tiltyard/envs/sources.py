"""Starting the games that `--env` names: in this process, in subprocesses, or in Unity."""

import logging
from collections.abc import Sequence
from pathlib import Path

from tiltyard.config.run import RunOptions
from tiltyard.core.errors import ConfigError
from tiltyard.core.games import Games
from tiltyard.envs import schemes
from tiltyard.envs.local import LocalGames
from tiltyard.envs.unity.unity_games import UnityGames
from tiltyard.envs.workers import Workers
from tiltyard.wire.channels import SideChannel

log = logging.getLogger(__name__)


def open_games(
    options: RunOptions,
    host: str | None,
    log_folder: Path,
    side_channels: Sequence[SideChannel] = (),
    apart: bool = False,
    first: int = 0,
) -> Games:
    """Start `--num-envs` copies of the game.

    With `apart`, even a single Python game runs in a subprocess. In a run on a cluster, these games
    have the numbers from `first` on.
    """
    env = options.env_settings
    name = env.env_path or ""
    if name and env.wait_for_play:
        log.warning("--wait-for-play is for the Editor, and has no effect with --env.")
    if not name and env.num_envs > 1:
        raise ConfigError("The Editor is one game. For --num-envs, build a player and give --env.")
    scheme = schemes.parse(name)
    if not isinstance(scheme, schemes.PythonScheme):
        return UnityGames(scheme.executable(), options, host, log_folder, side_channels, first)
    if env.env_args:
        log.warning("--env-args is for players, and '%s' is not one.", name)
    if apart or (env.num_envs > 1 and not scheme.vectorized):
        return Workers(name, env, side_channels, first)
    return LocalGames(scheme.open_game(env, env.seed % 2**31, copy=0, render=False), side_channels)


def check_for_a_cluster(options: RunOptions, host: str | None) -> None:
    """Refuse settings that cannot work on a cluster, before connecting to Ray."""
    if not options.env_settings.env_path:
        raise ConfigError("The Editor cannot run on a cluster. Build a player, and give --env.")
    if host:
        raise ConfigError("--host does not go with --ray-address: each game is served on its node.")
    schemes.parse(options.env_settings.env_path).executable()
