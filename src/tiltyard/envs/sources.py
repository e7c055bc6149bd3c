"""What `--env` means."""

import logging
from collections.abc import Sequence
from pathlib import Path

from tiltyard.config.run import RunOptions
from tiltyard.core import user_code
from tiltyard.core.errors import ConfigError, GameError, nearest
from tiltyard.core.games import Games
from tiltyard.envs.local import LocalGames
from tiltyard.envs.named import is_foreign, open_game
from tiltyard.envs.unity.player import find_player
from tiltyard.envs.unity.unity_games import UnityGames
from tiltyard.envs.workers import Workers
from tiltyard.games import GAMES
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
    """With `apart` no game runs in this process. In a larger run, they begin at number `first`."""
    env, name = options.env_settings, options.env_settings.env_path
    if name and env.wait_for_play:
        log.warning("--wait-for-play is for the Editor, and has no effect with --env.")
    if name and is_python(name):
        if env.env_args:
            log.warning("--env-args is for players, and '%s' is not one.", name)
        if apart or (env.num_envs > 1 and not is_foreign(name)):
            return Workers(in_full(name), env, side_channels, first)
        return LocalGames(open_game(in_full(name), env), side_channels)
    executable = _player(name) if name else None
    if not name and env.num_envs > 1:
        raise ConfigError("The Editor is one game. For --num-envs, build a player and give --env.")
    return UnityGames(
        executable,
        options,
        host=host,
        log_folder=log_folder,
        side_channels=side_channels,
        first=first,
    )


def check_for_a_cluster(options: RunOptions, host: str | None) -> None:
    """What can be said before Ray is asked."""
    if not (name := options.env_settings.env_path):
        raise ConfigError("The Editor cannot run on a cluster. Build a player, and give --env.")
    if host:
        raise ConfigError("--host does not go with --ray-address: each game is served on its node.")
    if not is_python(name):
        _player(name)


def _player(name: str) -> Path:
    if executable := find_player(name):
        return executable
    match = nearest(name, GAMES, cutoff=0.75)
    raise GameError(
        f"There is no player at {Path(name).absolute()}. "
        + f"Did you mean the built-in game '{match}'? " * bool(match)
        + "--env takes the path of a built Unity player, file.py:make, gym:ID, "
        "pettingzoo:MODULE or a name from `tiltyard games`. Leave it out to use the Editor."
    )


def is_python(name: str) -> bool:
    return name in GAMES or is_foreign(name) or user_code.names_python(name)


def in_full(name: str) -> str:
    """That of a built-in game as any other Python game's."""
    return GAMES[name].make if name in GAMES else name
