"""Games that a program gives as Python objects.

Settings hold only text, so such a game goes by a name, `object:NAME`, for as long as it is in use.
"""

import copy
import inspect
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from types import ModuleType
from typing import Any, Self

import cloudpickle

from tiltyard.core.errors import GameError
from tiltyard.core.games import LocalGame
from tiltyard.core.user_code import blaming
from tiltyard.envs.foreign.base import ForeignGame, Library, library_of
from tiltyard.envs.python import PythonGame, not_a_game

PREFIX = "object:"
_IN_USE: dict[str, "GameObject"] = {}
_LOCK = threading.Lock()
_GIVE_A_FUNCTION = "Give its class, or a function that creates a new one each time."


class GameObject:
    """An environment, its class, a function that creates one, or a Python game's `make`."""

    def __init__(self, given: Any, library: Library | None, label: str, first: Any = None) -> None:
        self._given = given
        self.library = library  # None for a game with an Academy
        self.label = label
        self._first = first  # an environment that `given` has created, and that is still unused

    @classmethod
    def of(cls, given: Any) -> Self:
        """A function that takes no Academy is called, in order to see what it creates."""
        if isinstance(given, ModuleType):  # as PettingZoo's games are
            given = getattr(given, "parallel_env", None) or getattr(given, "env", given)
        if library := library_of(given):
            return cls(given, library, _label(given))
        try:
            inspect.signature(given)
        except (TypeError, ValueError):
            raise not_a_game("`env` is", given) from None
        if _takes_academy(given):
            return cls(given, None, _label(given))
        with closing(PythonGame(given, seed=0, num_areas=1, timeout=1, academy=False)) as game:
            made = game.build()
        library = library_of(made)
        return cls(given, library, _label(made if library else given), made if library else None)

    @property
    def module(self) -> str | None:
        """The module that another machine must import in order to have the object."""
        name = getattr(self._given, "__module__", None)
        return None if name == "__main__" else name

    def open_game(
        self, seed: int, copies: int, num_areas: int, timeout: float, number: int, render: bool
    ) -> LocalGame:
        """`copies` is for Gymnasium and PettingZoo. Others are one game, with this `number`."""
        game: ForeignGame
        if self.library == "gymnasium":
            from tiltyard.envs.foreign.gym import GymGame

            game = GymGame(self._environments(copies, render), seed)
        elif self.library == "pettingzoo":
            from tiltyard.envs.foreign.pettingzoo import PettingZooGame

            game = PettingZooGame(self._environments(copies, render), seed)
        elif self._is_instance:
            from tiltyard.envs.foreign.base_env import BaseEnvGame

            game = BaseEnvGame(self._given)
        else:
            self.release()  # it was created without this game's seed
            academy = _takes_academy(self._given)
            return PythonGame(self._given, seed, num_areas, timeout, number, academy=academy)
        game.borrowed = self._given
        return game

    def release(self) -> None:
        """Close the environment that was created only to be looked at."""
        first, self._first = self._first, None
        if first is not None:
            first.close()

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A worker cannot import a notebook's classes and functions, so they go by value."""
        try:
            return _unpickled, (cloudpickle.dumps(self._given), self.library, self.label)
        except Exception as error:  # whatever the object's parts raise
            raise GameError(
                f"'{self.label}' cannot be sent to another process ({error}). {_GIVE_A_FUNCTION}"
            ) from error

    @property
    def _is_instance(self) -> bool:
        return bool(library_of(self._given)) and not isinstance(self._given, type)

    def _environments(self, count: int, render: bool) -> list[Any]:
        """An instance is used itself, unless the viewer would have to change its `render_mode`."""
        if self._is_instance:
            fits = not render or getattr(self._given, "render_mode", None) == "rgb_array"
            envs = [self._given] if fits else []
            envs += [self._copy() for _ in range(count - len(envs))]
        else:
            draws = render and _has_parameter(self._given, "render_mode")
            keywords = {"render_mode": "rgb_array"} if draws else {}
            envs = []
            if self._first is not None and not draws:
                envs, self._first = [self._first], None
            with blaming():
                envs += [self._given(**keywords) for _ in range(count - len(envs))]
            if len({id(env.unwrapped) for env in envs}) < count:
                raise GameError(
                    f"The function gave the same '{self.label}' twice. {_GIVE_A_FUNCTION}"
                )
        return envs

    def _copy(self) -> Any:
        try:
            return copy.deepcopy(self._given)
        except Exception as error:  # whatever the object's parts raise
            raise GameError(
                f"'{self.label}' cannot be copied ({error}). {_GIVE_A_FUNCTION}"
            ) from error


@contextmanager
def named(env: Any) -> Iterator[Any]:
    """Gives a value for `--env`: the name of an object, or else `env` itself."""
    if env is None or isinstance(env, str | os.PathLike):
        yield env
        return
    game = env if isinstance(env, GameObject) else GameObject.of(env)
    with _LOCK:
        numbered = (f"{game.label}-{number}" for number in itertools.count(2))
        name = next(each for each in itertools.chain([game.label], numbered) if each not in _IN_USE)
        _IN_USE[name] = game
    try:
        yield PREFIX + name
    finally:
        del _IN_USE[name]
        game.release()


def find(name: str) -> GameObject | None:
    """The object that is in use under this name, which has no prefix."""
    return _IN_USE.get(name)


def _unpickled(data: bytes, library: Library | None, label: str) -> GameObject:
    return GameObject(cloudpickle.loads(data), library, label)


def _label(given: Any) -> str:
    if isinstance(given, type) or not library_of(given):
        return str(getattr(given, "__name__", type(given).__name__)).strip("<>")
    registered = getattr(getattr(given, "spec", None), "id", None)
    return str(registered or type(getattr(given, "unwrapped", given)).__name__)


def _takes_academy(make: Callable[..., Any]) -> bool:
    first = next(iter(inspect.signature(make).parameters.values()), None)
    if not first or library_of(make) or first.kind in (first.VAR_POSITIONAL, first.VAR_KEYWORD):
        return False
    is_required = first.default is first.empty and first.name not in ("seed", "worker_id")
    return first.name == "academy" or is_required


def _has_parameter(function: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(function).parameters
