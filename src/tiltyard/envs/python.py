"""What a user's `make` builds: agents in an Academy, or another library's environment."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from tiltyard.core.errors import GameError
from tiltyard.core.games import LocalGame
from tiltyard.core.steps import Actions, Report
from tiltyard.envs.foreign.base import library_of
from tiltyard.game.driven import DrivenGame, Make


class PythonGame:
    """A `LocalGame` around `make`, which runs at the first reset and shows which kind it builds.

    `academy` says whether `make` takes one. By default its first parameter decides that.
    """

    def __init__(
        self,
        make: Make,
        seed: int,
        num_areas: int,
        timeout: float,
        copy: int = 0,
        academy: bool | None = None,
    ) -> None:
        parameters = list(inspect.signature(make).parameters.values())
        offered = {"seed": seed, "worker_id": copy}
        if academy is None:
            first = parameters[0] if parameters else None
            academy = bool(first and _could_be_academy(first)) and not library_of(make)
        if not academy:
            keywords = {p.name: offered[p.name] for p in parameters if p.name in offered}
            given = partial(make, **keywords)
            make = lambda: given()  # noqa: E731 - with no parameters, so that it gets no Academy
        self.driven = DrivenGame(make, seed, num_areas, timeout)
        self.game: LocalGame = self.driven
        self._seed = seed
        self._takes_academy = academy
        self._built = False

    def build(self) -> Any:
        """Run `make`, and return its result. What cannot be a game is refused."""
        self._built = True
        made = self.driven.build()
        assert self.driven.academy
        is_explained = made is None and self._takes_academy  # by the timeout's message
        if self.driven.academy._is_empty and not (is_explained or library_of(made)):
            raise not_a_game("The game's function added no agent, and returned", made)
        return made

    def deliver(self, messages: bytes) -> None:
        self.game.deliver(messages)

    def reset(self) -> Report:
        if self._built:
            return self.game.reset()
        made = self.build()
        if not library_of(made):
            return self.driven.first_report()
        self.driven.close()
        self.game = _foreign_game(made, self._seed)
        return self.game.reset()

    def step(self, actions: Mapping[str, Actions]) -> Report:
        return self.game.step(actions)

    def close(self) -> None:
        self.game.close()


def not_a_game(subject: str, given: Any) -> GameError:
    kind = type(given)
    name = f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")
    what = "None" if given is None else f"an object of the class {name}"
    hint = " For several copies, give one environment and num_envs." * hasattr(given, "num_envs")
    return GameError(
        f"{subject} {what}, which is not a game. Tiltyard takes a "
        "gymnasium.Env, a PettingZoo ParallelEnv or AECEnv, a BaseEnv of mlagents_envs, the class "
        f"of one, a function that creates one, or a game's `make(academy)`.{hint}"
    )


def _could_be_academy(parameter: inspect.Parameter) -> bool:
    has_value = parameter.default not in (None, parameter.empty)
    return not has_value and parameter.name not in ("seed", "worker_id", "render_mode")


def _foreign_game(env: Any, seed: int) -> LocalGame:
    if library_of(env) == "gymnasium":
        from tiltyard.envs.foreign.gym import GymGame

        return GymGame([env], seed)
    if library_of(env) == "mlagents_envs":
        from tiltyard.envs.foreign.base_env import BaseEnvGame

        return BaseEnvGame(env)
    env.close()
    raise GameError(
        "This is a PettingZoo environment. Give it as pettingzoo:MODULE, where the module has a "
        "function `parallel_env` or `env`."
    )
