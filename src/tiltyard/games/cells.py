"""Moves on a board of cells, for the games `grid` and `maze`."""

from collections import deque
from collections.abc import Container

Cell = tuple[int, int]
MOVES = ((1, 0), (-1, 0), (0, 1), (0, -1))  # right, left, up, down


def neighbours(cell: Cell) -> list[Cell]:
    """The four cells beside `cell`, in the order of `MOVES`."""
    return [(cell[0] + dx, cell[1] + dy) for dx, dy in MOVES]


def first_move(start: Cell, goal: Cell, free: Container[Cell]) -> int:
    """The index in `MOVES` that begins a shortest path to `goal`. There must be a path."""
    frontier, seen = deque([goal]), {goal}
    while True:
        cell = frontier.popleft()
        if cell in neighbours(start):
            return neighbours(start).index(cell)
        fresh = [each for each in neighbours(cell) if each in free and each not in seen]
        frontier += fresh
        seen.update(fresh)
