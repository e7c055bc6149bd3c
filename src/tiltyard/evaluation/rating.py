"""Ratings from the games of a tournament, by the model of Bradley and Terry."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

_ELO = 400 / math.log(10)  # points for a factor of e in the odds of a win
_Z = 1.96
_NEWTON_STEPS = 30


class Pairing(BaseModel, allow_inf_nan=False):
    """The games between two players, as the first has seen them. Both have played both sides."""

    first: str
    second: str
    wins: float = Field(ge=0)
    draws: float = Field(ge=0)
    losses: float = Field(ge=0)

    @property
    def games(self) -> float:
        return self.wins + self.draws + self.losses


class Rating(NamedTuple):
    """In Elo points above the first player, with a 95% interval."""

    lead: float
    low: float
    high: float

    def __str__(self) -> str:
        return (
            f"{self.lead:+.0f} ({self.low:+.0f} to {self.high:+.0f})"
            if self.low < self.high
            else "0"
        )


class Standings(BaseModel):
    """What `run_logs/tournament.json` holds."""

    format_version: Literal[1] = 1
    pairings: Sequence[Pairing] = Field(min_length=1, max_length=1000)

    @property
    def players(self) -> list[str]:
        """In the order of their first games."""
        return list(dict.fromkeys(name for p in self.pairings for name in (p.first, p.second)))

    def ratings(self) -> dict[str, Rating]:
        """Each pairing also counts one draw, so that a clean sweep has a finite rating."""
        players = self.players
        signs = np.zeros((len(self.pairings), len(players)))
        for row, pairing in zip(signs, self.pairings, strict=True):
            row[players.index(pairing.first)] += 1
            row[players.index(pairing.second)] -= 1
        signs = signs[:, 1:]
        games = np.array([pairing.games + 1 for pairing in self.pairings])
        points = np.array([pairing.wins + (pairing.draws + 1) / 2 for pairing in self.pairings])
        leads = np.zeros(len(players) - 1)
        for _ in range(_NEWTON_STEPS):
            expected = (1 + np.tanh(signs @ leads / 2)) / 2
            covariance = np.linalg.pinv(signs.T * (games * expected * (1 - expected)) @ signs)
            leads += (covariance @ signs.T @ (points - games * expected)).clip(-1, 1)
        errors = _Z * np.sqrt(np.diag(covariance))
        rows = _ELO * np.column_stack([leads, leads - errors, leads + errors])
        return dict(zip(players, [Rating(0, 0, 0), *map(Rating._make, rows.tolist())], strict=True))

    def result(self, player: str, opponent: str) -> str:
        """Its wins, draws and losses, or nothing if the two have not met."""
        for each in self.pairings:
            counts = [f"{count:.0f}" for count in (each.wins, each.draws, each.losses)]
            if (each.first, each.second) == (player, opponent):
                return " / ".join(counts)
            if (each.second, each.first) == (player, opponent):
                return " / ".join(reversed(counts))
        return ""
