"""What a user's `make` builds: agents in an Academy, or an environment of the low-level API."""

import inspect
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from tiltyard.core.games import LocalGame
from tiltyard.core.steps import Actions, Report
from tiltyard.game.driven import DrivenGame, Make


class PythonGame:
    """A `LocalGame` around `make`, which runs at the first reset and shows which kind it builds."""

    def __init__(
        self, make: Make, seed: int, num_areas: int, timeout: float, copy: int = 0
    ) -> None:
        parameters = list(inspect.signature(make).parameters.values())
        offered = {"seed": seed, "worker_id": copy}
        first = parameters[0] if parameters else None
        if first and (first.name in offered or first.default not in (None, first.empty)):
            keywords = {p.name: offered[p.name] for p in parameters if p.name in offered}
            given = partial(make, **keywords)
            make = lambda: given()  # noqa: E731 - with no parameters, so that it gets no Academy
        self.driven = DrivenGame(make, seed, num_areas, timeout)
        self._game: LocalGame = self.driven
        self._built = False

    def deliver(self, messages: bytes) -> None:
        self._game.deliver(messages)

    def reset(self) -> Report:
        if self._built:
            return self._game.reset()
        self._built = True
        made = self.driven.build()
        if not _is_base_env(made):
            return self.driven.first_report()
        from tiltyard.envs.base_env import BaseEnvGame

        self.driven.close()
        self._game = BaseEnvGame(made)
        return self._game.reset()

    def step(self, actions: Mapping[str, Actions]) -> Report:
        return self._game.step(actions)

    def close(self) -> None:
        self._game.close()


def _is_base_env(made: Any) -> bool:
    module = sys.modules.get("mlagents_envs.base_env")
    return module is not None and isinstance(made, module.BaseEnv)
