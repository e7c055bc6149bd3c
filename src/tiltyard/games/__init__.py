"""The built-in games. Each is an example too: it uses only what `tiltyard.game` offers to all.

A game's `make(academy)` returns one of its areas, whose `draw()` gives an RGB picture.
"""

from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    make: str
    config: Path
    solved: float  # as the mean return of an agent's episode, its group's reward included
    summary: str


def _entry(make: str, config: str, solved: float, summary: str) -> Entry:
    return Entry(
        f"{__name__}.{make}", Path(__file__).with_name("configs") / config, solved, summary
    )


GAMES = {
    "ball": _entry("ball:make", "ball.yaml", 95, "keep a ball on a plate"),
    "grid": _entry("grid:make", "grid.yaml", 0.9, "reach the cell asked for: camera, masks, goal"),
    "hallway": _entry("hallway:make", "hallway.yaml", 0.85, "turn as a sign said earlier: memory"),
    "food": _entry("food:make", "food.yaml", 15, "eat food, not poison: rays, hybrid actions"),
    "sorter": _entry("sorter:make", "sorter.yaml", 0.9, "pick tiles in order: buffer, curriculum"),
    "maze": _entry("maze:make", "maze.yaml", 0.9, "fetch the key, then leave: sparse reward"),
    "escape": _entry(
        "escape:make", "escape.yaml", 0.6, "one dies so that the rest get out: groups"
    ),
    "soccer": _entry("soccer:make", "soccer.yaml", 0, "two a side: teams, self-play"),
    "line": _entry("line:make", "line.yaml", 0.9, "walk to the right end of a line"),
    "line-discrete": _entry("line:discrete", "line.yaml", 0.9, "the same, with discrete actions"),
    "line-image": _entry("line:image", "line.yaml", 0.9, "the same, from a picture"),
    "line-image-discrete": _entry("line:image_discrete", "line.yaml", 0.9, "both of those"),
    "line-several": _entry("line:several", "line.yaml", 0.9, "two behaviors at once"),
    "line-memory": _entry("line:memory", "line-memory.yaml", 0.9, "the goal shows for two steps"),
    "line-solver": _entry("line:solver", "line.yaml", 0.9, "a script that records a demonstration"),
    "echo": _entry("echo:make", "echo.yaml", 0.9, "repeat the observation"),
}
CONFIGS = {name: entry.config for name, entry in GAMES.items()}
