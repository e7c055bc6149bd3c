"""PettingZoo's base classes, if it is installed, and the library whose spaces it uses."""

import importlib
import importlib.util
from typing import Any

from mlagents_envs.envs._gym import gym, release


class _WithoutPettingZoo:
    """The wrappers need none of its code."""


_library = importlib.util.find_spec("pettingzoo") and importlib.import_module("pettingzoo")
AECEnv: Any = _library.AECEnv if _library else _WithoutPettingZoo
ParallelEnv: Any = _library.ParallelEnv if _library else _WithoutPettingZoo

# From 1.23 on, `reset` returns the infos too, and an episode is terminated or truncated.
HAS_TRUNCATION = not _library or release(_library) >= (1, 23)
spaces: Any = (importlib.import_module("gymnasium") if _library and HAS_TRUNCATION else gym).spaces
