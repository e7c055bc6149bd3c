"""The built-in games. Each is an example too: it uses only what `tiltyard.game` offers to all.

A game's `make(academy)` returns one of its areas, whose `draw()` gives an RGB picture.
"""

from pathlib import Path
from typing import NamedTuple


class BuiltInGame(NamedTuple):
    """A game that `--env` knows by name."""

    make: str  # as `module:function`
    config: Path
    solved: float  # as the mean return of an agent's episode, its group's reward included
    summary: str


def _game(make: str, config: str, solved: float, summary: str) -> BuiltInGame:
    path = Path(__file__).with_name("configs") / config
    return BuiltInGame(f"{__name__}.{make}", path, solved, summary)


GAMES = {
    "ball": _game("ball:make", "ball.yaml", 95, "keep a ball on a plate"),
    "grid": _game("grid:make", "grid.yaml", 0.9, "reach the cell asked for: camera, masks, goal"),
    "hallway": _game("hallway:make", "hallway.yaml", 0.85, "turn as a sign said earlier: memory"),
    "food": _game("food:make", "food.yaml", 15, "eat food, not poison: rays, hybrid actions"),
    "sorter": _game("sorter:make", "sorter.yaml", 0.9, "pick tiles in order: buffer, curriculum"),
    "maze": _game("maze:make", "maze.yaml", 0.9, "fetch the key, then leave: sparse reward"),
    "escape": _game("escape:make", "escape.yaml", 0.6, "one dies so that the rest get out: groups"),
    "soccer": _game("soccer:make", "soccer.yaml", 0, "two a side: teams, self-play"),
    "line": _game("line:make", "line.yaml", 0.9, "walk to the right end of a line"),
    "line-discrete": _game("line:discrete", "line.yaml", 0.9, "the same, with discrete actions"),
    "line-image": _game("line:image", "line.yaml", 0.9, "the same, from a picture"),
    "line-image-discrete": _game("line:image_discrete", "line.yaml", 0.9, "both of those"),
    "line-several": _game("line:several", "line.yaml", 0.9, "two behaviors at once"),
    "line-memory": _game("line:memory", "line-memory.yaml", 0.9, "the goal shows for two steps"),
    "line-solver": _game("line:solver", "line.yaml", 0.9, "a script that records a demonstration"),
    "echo": _game("echo:make", "echo.yaml", 0.9, "repeat the observation"),
}
CONFIGS = {name: entry.config for name, entry in GAMES.items()}
