"""Moving on a board of cells."""

from collections import deque
from collections.abc import Container

Cell = tuple[int, int]
MOVES = ((1, 0), (-1, 0), (0, 1), (0, -1))  # right, left, up, down


def neighbours(cell: Cell) -> list[Cell]:
    """In the order of `MOVES`."""
    return [(cell[0] + dx, cell[1] + dy) for dx, dy in MOVES]


def first_move(start: Cell, goal: Cell, free: Container[Cell]) -> int:
    """Of a shortest way, which must exist."""
    frontier, seen = deque([goal]), {goal}
    while True:
        cell = frontier.popleft()
        if cell in neighbours(start):
            return neighbours(start).index(cell)
        fresh = [each for each in neighbours(cell) if each in free and each not in seen]
        frontier += fresh
        seen.update(fresh)
