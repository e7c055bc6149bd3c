"""The built-in games. Each has a configuration of the same name beside it."""

from collections.abc import Callable
from pathlib import Path

from tiltyard.core.games import LocalGame
from tiltyard.games.ball import Ball

GAMES: dict[str, Callable[[int, int], LocalGame]] = {"ball": Ball}  # made from (copies, seed)
CONFIGS = {name: Path(__file__).with_name(f"{name}.yaml") for name in GAMES}
