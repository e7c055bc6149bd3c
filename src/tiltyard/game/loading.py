"""Running a game's `make` function."""

import inspect
from collections.abc import Callable
from typing import Any

from tiltyard.core.errors import GameError
from tiltyard.game.academy import Academy

Make = Callable[..., Any]


def build(make: Make, academy: Academy) -> Any:
    """Let `make` add its agents to `academy`, which is also made the default Academy."""
    Academy._default = academy
    made = make(academy) if inspect.signature(make).parameters else make()
    if isinstance(made, Academy) and made is not academy:
        raise GameError(
            "`make` built an Academy of its own, which no trainer would see. "
            "Write `def make(academy):` and add the agents to that one."
        )
    return made
