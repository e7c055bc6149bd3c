"""No `--env`, which means the Unity Editor, and `--env` with the path of a built player."""

from pathlib import Path

from tiltyard.core.errors import GameError, nearest
from tiltyard.envs.dependencies import Dependency, absolute
from tiltyard.envs.schemes.base import Scheme
from tiltyard.envs.unity.player import find_player
from tiltyard.games import GAMES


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
